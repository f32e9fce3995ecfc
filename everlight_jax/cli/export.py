"""`everlight export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from everlight_jax.cli.edit import ResultFolder
from everlight_jax.cli.options import Device, Out, Overwrite, Weights, Width
from everlight_jax.errors import UsageError


def export(
    result: ResultFolder,
    to: Annotated[
        Literal["blender", "mitsuba", "threejs", "usd", "gltf", "cubemap", "exr", "hdr"],
        typer.Option(
            case_sensitive=False,
            help="A renderer, a scene format, or exr or hdr for the map alone.",
        ),
    ],
    out: Out,
    plate: Annotated[
        Path | None,
        typer.Option(metavar="PHOTO", help="The photo at full size, for a composite of that size."),
    ] = None,
    lamps: Annotated[
        bool, typer.Option("--lamps", help="Real lamps and the residual map, not the whole map.")
    ] = False,
    map_format: Annotated[
        Literal["exr", "hdr"], typer.Option("--format", help="Of a scene's map.")
    ] = "exr",
    colorspace: Annotated[
        Literal["rec709", "acescg"],
        typer.Option(case_sensitive=False, help="Of the map and the lamps."),
    ] = "rec709",
    width: Width = None,
    camera_height: Annotated[
        float | None,
        typer.Option(
            metavar="METRES",
            help="Above the ground. Sets the scene's scale.",
            show_default="as set in the editor, or 1.6",
        ),
    ] = None,
    spheres: Annotated[bool, typer.Option(help="Put the reference balls in the scene.")] = True,
    weights: Weights = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a scene for a renderer: the map, a matching camera, the photo and a ground."""
    if out.resolve() == result.resolve() and to != "hdr":
        raise UsageError(f"{out}: is the result itself. Give --out another folder.")

    from everlight_jax import export as exporting
    from everlight_jax.api import load
    from everlight_jax.io.photos import ENOUGH_SIDE

    options = exporting.Options(lamps, map_format, spheres, camera_height, colorspace)
    shot = load(weights, device).open(result)
    shot = shot.with_width(shot.width if width is None else width)
    command = exporting.export(shot, to, out, options, overwrite, plate)
    rows, columns, _ = shot.photo.shape
    if command and plate is None and max(rows, columns) >= ENOUGH_SIDE:
        print(f"The plate is the result's {columns}×{rows} copy. --plate PHOTO gives the original.")
    print(f"Wrote {out}" + (f". Open it with:\n  {command}" if command else ""))
    if to == "blender":
        print(f"or render it into {out / 'render'} with:\n  {command} --background -f 1")
