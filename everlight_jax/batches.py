"""Many photos to many result folders, with reading, computing and writing side by side."""

import dataclasses
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Literal, NamedTuple

from everlight_jax.api import Model
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.jobs import Job
from everlight_jax.results.storage import Origin, is_finished
from everlight_jax.runtime.options import DEFAULT_WIDTH
from everlight_jax.runtime.programs import choose_batch_size
from everlight_jax.runtime.subject import Subject
from everlight_jax.runtime.threads import read_ahead, thread_pool, usable_cores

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
) -> Iterator[Outcome]:
    """Yields one outcome for each job, as they end. Every queue is bounded, so memory is flat."""
    size = choose_batch_size(model.devices, [job.options for job in jobs], batch_size)
    writing: deque[tuple[Job, Future]] = deque()
    group: list[tuple[Job, Subject]] = []

    def read(job: Job) -> Subject | None:
        origin, options = Origin.of_file(job.path), dataclasses.asdict(job.options)
        if not overwrite and is_finished(out / job.name, origin, options, model.weights_hash):
            return None
        return Subject.read(job.path, origin)

    with thread_pool() as writers:
        for number, (job, reading) in enumerate(read_ahead(read, jobs, size), start=1):
            if error := reading.exception():
                yield _failure(job, error)
            elif subject := reading.result():
                group.append((job, subject))
            else:
                yield Outcome(job, "skipped")
            last = number == len(jobs)
            if len(group) == size or (group and last):
                results = model.run([(subject, job.options) for job, subject in group], size)
                for (job, _), result in zip(group, results, strict=True):
                    writing.append((job, writers.submit(result.save, out / job.name, overwrite)))
                group.clear()
            # The queue holds about as many bytes at any width.
            bulk = max(1, job.options.width // DEFAULT_WIDTH) ** 2
            backlog = 0 if last else max(size, usable_cores()) // bulk
            while writing and (len(writing) > backlog or writing[0][1].done()):
                job, saving = writing.popleft()
                error = saving.exception()
                yield _failure(job, error) if error else Outcome(job, "written")
                if error and out.is_dir() and shutil.disk_usage(out).free < NEARLY_FULL_BYTES:
                    raise EverLightError(f"{out}: the disk is full. Free some, and run this again.")


def _failure(job: Job, error: BaseException) -> Outcome:
    """Whatever a decoder raises for one odd file, the other files should finish."""
    if not isinstance(error, EverLightError):
        error = EverLightError(f"{job.path}: {error!r}. Try a copy saved as JPEG or PNG.")
    elif isinstance(error, UsageError):
        error = EverLightError(f"{job.path}: its estimate is out of range: {error}")
    return Outcome(job, "failed", error)
