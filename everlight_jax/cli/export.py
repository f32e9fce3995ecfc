"""`everlight export`"""

from typing import Annotated, Literal

import typer

from everlight_jax.cli.edit import ResultFolder
from everlight_jax.cli.options import Device, Out, Overwrite, Weights, Width
from everlight_jax.errors import UsageError


def export(
    result: ResultFolder,
    to: Annotated[
        Literal["blender", "mitsuba", "threejs", "exr", "hdr"],
        typer.Option(case_sensitive=False, help="A renderer, or a file format for the map alone."),
    ],
    out: Out,
    lamps: Annotated[
        bool, typer.Option("--lamps", help="Real lamps and the residual map, not the whole map.")
    ] = False,
    map_format: Annotated[
        Literal["exr", "hdr"], typer.Option("--format", help="Of a scene's map.")
    ] = "exr",
    width: Width = None,
    camera_height: Annotated[
        float, typer.Option(metavar="METRES", help="Above the ground. Sets the scene's scale.")
    ] = 1.6,
    spheres: Annotated[bool, typer.Option(help="Put two sample spheres in the scene.")] = True,
    weights: Weights = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a scene for a renderer: the map, a matching camera, the photo and a ground."""
    if out.resolve() == result.resolve() and to != "hdr":
        raise UsageError(f"{out}: is the result itself. Give --out another folder.")

    from everlight_jax import export as exporting
    from everlight_jax.api import load

    options = exporting.Options(lamps, map_format, spheres, camera_height)
    shot = load(weights, device).open(result)
    shot = shot.with_width(shot.width if width is None else width)
    command = exporting.export(shot, to, out, options, overwrite)
    print(f"Wrote {out}" + (f". Open it with:\n  {command}" if command else ""))
