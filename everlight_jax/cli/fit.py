"""`everlight fit`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import typer

from everlight_jax.cli.memory import reuse_freed_memory
from everlight_jax.cli.options import Out, Weights
from everlight_jax.cli.terminal import progress, report_error
from everlight_jax.errors import EverLightError


def fit(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="PANORAMA|FOLDER...", help="Equirectangular maps, 2:1.")
    ],
    out: Out,
    max_lights: Annotated[
        int, typer.Option(metavar="N", min=1, max=64, help="Fuse lights down to this many.")
    ] = 16,
    percentile: Annotated[
        float, typer.Option(metavar="P", help="Lights are what exceeds it; at most 99.5.")
    ] = 98.5,
    preset: Annotated[
        Literal["default", "paper"], typer.Option(help="'paper' has the settings as printed.")
    ] = "default",
    lift: Annotated[bool, typer.Option(help="Restore the clipped lights of LDR files.")] = True,
    weights: Weights = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace results that were edited, or are another's."),
    ] = False,
) -> None:
    """Split panoramas into editable lights and a residual map."""
    reuse_freed_memory()
    from everlight_jax.data.fitted import destination, is_fit_file, save_fit
    from everlight_jax.data.lift import read_lifted
    from everlight_jax.io.panoramas import read_panorama
    from everlight_jax.jobs import plan_jobs
    from everlight_jax.lights.fit import PRESETS
    from everlight_jax.runtime.options import Options

    settings = dataclasses.replace(PRESETS[preset], max_lights=max_lights, percentile=percentile)
    jobs, failures = plan_jobs(inputs, Options(), out)
    jobs = [job for job in jobs if job.path in inputs or not is_fit_file(job.path)]
    if not jobs and not failures:
        raise EverLightError(f"{inputs[0]}: holds only earlier fits. Give the panoramas' folder.")
    for failure in failures:
        report_error(failure)

    def fit_one(path: Path, folder: Path) -> str:
        """A function, so that one map's memory is free before the next is read."""
        to = destination(folder, path, overwrite)
        try:
            panorama = read_lifted(path, weights=weights) if lift else read_panorama(path)
            lifted = lift and not panorama.is_hdr
            count, error = save_fit(to, panorama.radiance, settings, lifted)
        except MemoryError:
            raise EverLightError(f"{path}: does not fit in memory. Save a smaller copy.") from None
        notes = [f"{count} light{'s' * (count != 1)}", f"irradiance error {error:.2%}"]
        notes += ["lifted from LDR"] * lifted
        notes += [f"{panorama.repaired} values repaired"] * (panorama.repaired > 0)
        return f"{folder}: {', '.join(notes)}"

    has_failed = bool(failures)
    with progress("fit", len(jobs)) as advance:
        for path, name, _ in jobs:
            try:
                typer.echo(fit_one(path, out / name))
            except EverLightError as failure:
                has_failed = True
                report_error(failure)
            advance()
    if has_failed:
        raise typer.Exit(1)
