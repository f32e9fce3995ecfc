"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from everlight_jax.io.files import require_local

Out = Annotated[
    Path,
    typer.Option("--out", metavar="DIR", callback=require_local, help="The folder to write to."),
]
Weights = Annotated[
    Path | None,
    typer.Option("--weights", metavar="FILE", help="A weights file, instead of the shipped one."),
]
Width = Annotated[
    int | None,
    typer.Option("--width", metavar="PX", help="The map's width: an even number from 64 to 8192."),
]
Guide = Annotated[
    Path | None,
    typer.Option(
        "--guide", metavar="PANORAMA", help="Adapt the surroundings from this HDRI or 360° photo."
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace results that were edited, or are another photo's."),
]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="cpu|gpu|tpu", help="Use this kind of device, or else fail."),
]
