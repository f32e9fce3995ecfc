"""The jobs of `everlight estimate`: to result folders, or to the lines of one file."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from everlight_jax.api import Model
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.jobs import Job
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results.lines import LightsLines
from everlight_jax.results.preview import draw_preview
from everlight_jax.results.storage import Origin, is_finished
from everlight_jax.results.surroundings import OwnGuide
from everlight_jax.runtime.devices import choose_batching
from everlight_jax.runtime.options import DEFAULT_WIDTH
from everlight_jax.runtime.requests import Request, asked_for
from everlight_jax.runtime.threads import in_order, once, thread_pool, usable_cores
from everlight_jax.streams import as_photo_error, estimate_stream

# After a failed write, less than this means that every further one would fail too.
NEARLY_FULL_BYTES = 32 << 20


class Outcome(NamedTuple):
    job: Job
    status: Literal["written", "skipped", "failed"]
    error: EverLightError | None = None


def run_jobs(
    model: Model,
    jobs: Sequence[Job],
    out: Path,
    overwrite: bool = False,
    batch_size: int | None = None,
    guide: OwnGuide | None = None,
) -> Iterator[Outcome]:
    """Writes a result folder for each job, and yields its outcome."""
    width = jobs[0].options.width
    batching = choose_batching(model.devices, len(jobs), width, batch_size)

    def read(job: Job) -> Request | None:
        origin, options = Origin.of_file(job.path), asked_for(job.options, guide)
        if not overwrite and is_finished(out / job.name, origin, options, model.weights_hash):
            return None
        prepare_preview()
        return Request.read(job.path, job.options, origin, guide)

    @once
    def prepare_preview() -> None:
        """Its program is compiled or loaded while the networks are."""
        if width <= DEFAULT_WIDTH:
            blank = np.zeros((width // 2, width, 3), np.float32)
            spare.submit(draw_preview, blank, Lights.of(), blank[:1, :1])

    def write(estimated: tuple[Job, Any]) -> None:
        job, result = estimated
        if isinstance(result, BaseException):
            raise result
        if result:
            result.save(out / job.name, overwrite)

    # The queue holds about as many bytes at any width.
    backlog = (
        max(batching.size * batching.devices, usable_cores()) // max(1, width // DEFAULT_WIDTH) ** 2
    )
    estimates = estimate_stream(model.programs, jobs, read, batching)
    with thread_pool(1) as spare:
        for (job, result), writing in in_order(write, estimates, backlog, usable_cores()):
            error, status = writing.exception(), "written" if result else "skipped"
            yield _failure(job, error) if error else Outcome(job, status)
            if error and error is not result and _is_full(out):
                raise EverLightError(f"{out}: the disk is full. Free some, and run this again.")


def run_lights_jobs(
    model: Model,
    jobs: Sequence[Job],
    out: Path,
    overwrite: bool = False,
    batch_size: int | None = None,
    guide: OwnGuide | None = None,
) -> Iterator[Outcome]:
    """Writes a line of lights.jsonl for each job, and yields its outcome."""
    batching = choose_batching(model.devices, len(jobs), DEFAULT_WIDTH, batch_size)
    origins: dict[str, Origin] = {}
    with LightsLines(out, model.weights_hash, overwrite, guide) as lines:

        def read(job: Job) -> Request | None:
            origin = Origin.of_file(job.path)
            if lines.is_finished(job.name, origin, job.options):
                return None
            origins[job.name] = origin
            return Request.read(job.path, job.options, origin, guide)

        for job, lighting in estimate_stream(model.programs, jobs, read, batching, True):
            origin = origins.pop(job.name, None)
            if isinstance(lighting, BaseException):
                yield _failure(job, lighting)
            elif origin is None:
                yield Outcome(job, "skipped")
            else:
                try:
                    lines.add(job.name, origin, job.options, lighting)
                except UsageError as error:
                    yield _failure(job, error)
                else:
                    yield Outcome(job, "written")


def _failure(job: Job, error: BaseException) -> Outcome:
    if isinstance(error, UsageError):
        error = EverLightError(f"{job.path}: its estimate is out of range: {error}")
    return Outcome(job, "failed", as_photo_error(job.path, error))


def _is_full(out: Path) -> bool:
    return out.is_dir() and shutil.disk_usage(out).free < NEARLY_FULL_BYTES
