"""`everlight estimate`"""

import os
import re
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from everlight_jax.cli.memory import reuse_freed_memory
from everlight_jax.cli.options import Device, Guide, Out, Overwrite, Weights, Width
from everlight_jax.cli.terminal import describe_devices, notice_of_compiling, progress, report_error
from everlight_jax.errors import UsageError

SOURCES = {"given": "given", "exif": "from EXIF", "model": "estimated", "default": "assumed"}


def estimate(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="PHOTO|FOLDER|CSV",
            help="Photos, folders of them, or tables of file, fov, pitch, roll and seed.",
        ),
    ],
    out: Out,
    fov: Annotated[
        float | None,
        typer.Option(metavar="DEG", help="Across the upright photo. [default: EXIF, or estimated]"),
    ] = None,
    pitch: Annotated[
        float | None, typer.Option(metavar="DEG", help="Positive looks up. [default: estimated]")
    ] = None,
    roll: Annotated[
        float | None,
        typer.Option(metavar="DEG", help="Positive dips the right edge. [default: estimated]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Other surroundings, same light.")] = 0,
    sun: Annotated[
        str, typer.Option(metavar="auto|yes|no", help="Whether the sun shines on the scene.")
    ] = "auto",
    guide: Guide = None,
    lights_only: Annotated[
        bool,
        typer.Option("--lights-only", help="Make no maps: write only DIR/lights.jsonl."),
    ] = False,
    width: Width = None,
    weights: Weights = None,
    device: Device = None,
    batch_size: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=256, help="Photos at once on each device."),
    ] = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Do part I of N. Count from 0 or from 1.")
    ] = "0/1",
    overwrite: Overwrite = False,
) -> None:
    """Estimate an HDR environment map and lights for each photo.

    DIR/<photo's name>/ gets envmap.exr, residual.exr, lights.json and preview.png. A rerun skips
    the photos that are finished.
    """
    started, (index, count) = time.monotonic(), _parse_shard(shard)
    if out.is_file():
        raise UsageError(f"{out}: is a file. Give --out a folder.")
    if len(inputs) == 1:
        _refuse_early(inputs[0])
    if device == "cpu" and "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"  # Or JAX would still claim the accelerator's memory.
    reuse_freed_memory()

    from everlight_jax.api import load
    from everlight_jax.batches import run_jobs, run_lights_jobs
    from everlight_jax.jobs import plan_jobs
    from everlight_jax.runtime.options import DEFAULT_WIDTH, Options

    options = Options(fov, pitch, roll, seed, DEFAULT_WIDTH if width is None else width, sun)
    jobs, failures = plan_jobs(inputs, options, out).shard(index, count)
    tally = Counter(failed=len(failures))
    for failure in failures:
        report_error(failure)
    if jobs:
        model = load(weights, device)
        print(f"Devices: {describe_devices(model.devices)}", flush=True)
        own = model.own_guide(guide)
        run = run_lights_jobs if lights_only else run_jobs
        with notice_of_compiling(), progress("Estimating", len(jobs)) as advance:
            for outcome in run(model, jobs, out, overwrite, batch_size, own):
                tally[outcome.status] += 1
                if outcome.error:
                    report_error(outcome.error)
                advance()
    if tally["written"] and len(jobs) == 1 and not lights_only:
        print(_describe(out / jobs[0].name))
    print(
        f"{tally['written']} written, {tally['skipped']} skipped as finished, "
        f"{tally['failed']} failed, in {time.monotonic() - started:.1f} s"
    )
    if tally["failed"]:
        raise typer.Exit(1)


def _refuse_early(source: Path) -> None:
    """A lone bad file need not wait for JAX to load."""
    from everlight_jax.io.photos import check_photo
    from everlight_jax.io.tables import TABLE_SUFFIXES

    if not source.is_dir() and source.suffix.lower() not in TABLE_SUFFIXES:
        check_photo(source)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or int(match[1]) > int(match[2]) or int(match[2]) == 0:
        raise UsageError(f"--shard is {text!r}; give the part and the number of parts, like 2/8")
    return int(match[1]), int(match[2])


def _describe(folder: Path) -> str:
    """What was written, and where each of the camera's angles came from."""
    from everlight_jax.results.storage import read_record

    drawn = read_record(folder).drawn
    angles = (
        f"{name.removesuffix('_deg')} {drawn['camera'][name]:.1f}° ({SOURCES[source]})"
        for name, source in drawn["camera_source"].items()
    )
    count = len(drawn["lights"])
    guide = f", surroundings from {drawn['guide']}" if "guide" in drawn else ""
    return f"{folder}: {count} light{'' if count == 1 else 's'}, {', '.join(angles)}{guide}"
