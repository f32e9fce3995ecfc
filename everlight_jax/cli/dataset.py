"""`everlight dataset`."""

import importlib.util
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from everlight_jax.cli.terminal import progress
from everlight_jax.errors import EverLightError, UsageError

if TYPE_CHECKING:
    from everlight_jax.data.records import Index

TRAIN_EXTRA = ("array_record", "grain", "tensorboardX", "tensorflow_datasets")
MOST_LINES = 20

app = typer.Typer(help="Prepare panoramas for training.", rich_markup_mode=None)


@app.command()
def build(
    source: Annotated[
        str,
        typer.Argument(metavar="FOLDER|polyhaven", help="Panoramas at any depth, or Poly Haven's."),
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="A folder, or gs://BUCKET/FOLDER.")],
    height: Annotated[
        int, typer.Option(metavar="PX", min=16, max=2048, help="The height to store.")
    ] = 256,
    val: Annotated[
        float, typer.Option(metavar="SHARE", help="Of unlabelled locations, for validation.")
    ] = 0.05,
    test: Annotated[
        float, typer.Option(metavar="SHARE", help="Of unlabelled locations, for testing.")
    ] = 0.0,
    lists: Annotated[
        list[str] | None,
        typer.Option("--split", metavar="NAME=FILE", help="A split's panoramas, one a line."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Files at a time. Default: all cores.")
    ] = None,
    beam: Annotated[
        str | None,
        typer.Option(metavar="OPTIONS", help="Run on Apache Beam, with these pipeline options."),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="Its lifter restores LDR panoramas.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the first N of Poly Haven's HDRIs.")
    ] = None,
    api: Annotated[
        str | None, typer.Option(metavar="URL", help="A mirror of Poly Haven's API.")
    ] = None,
) -> None:
    """Fit lights to panoramas, and store both as a TFDS dataset. LDR files are lifted to HDR."""
    if source != "polyhaven" and (limit or api):
        raise UsageError("--limit and --api are for `dataset build polyhaven`. Leave them out.")
    require_train_extra()
    from everlight_jax.data.lift import load_lifter
    from everlight_jax.io.buckets import absolute
    from everlight_jax.tfds_builders.folder import PanoramaFolder
    from everlight_jax.tfds_builders.folder_shards import Recipe
    from everlight_jax.tfds_builders.polyhaven import API, NOTICE, PolyHaven

    if weights:
        # Later, wrong weights would only skip each LDR file.
        load_lifter(weights)
    options: dict[str, Any] = {
        "data_dir": out,
        "recipe": Recipe(height, absolute(weights) if weights else None),
        "shares": {"val": val, "test": test},
        "lists": dict(map(_named_list, lists or ())),
        "workers": workers,
        "progress": progress,
    }
    if source == "polyhaven":
        typer.echo(NOTICE, err=True)
        builder = PolyHaven(api=api or API, limit=limit, **options)
    else:
        builder = PanoramaFolder(source, **options)
    index = builder.build(None if beam is None else shlex.split(beam))
    if builder.resumed:
        typer.echo(f"Kept the records of {builder.resumed} files from an interrupted build")
    _report(index, builder.data_dir)


def require_train_extra() -> None:
    if not all(map(importlib.util.find_spec, TRAIN_EXTRA)):
        raise EverLightError(
            "This command needs more packages. In a clone, run: pip install '.[train]'"
        )


def _named_list(text: str) -> tuple[str, Path]:
    from everlight_jax.io.buckets import as_path, exists

    name, _, file = text.partition("=")
    if not exists(path := as_path(file)) or path.is_dir():
        raise UsageError(f"--split {text}: names no file. Write NAME=FILE, as in val=val.txt.")
    return name, path


def _report(index: "Index", folder: Path) -> None:
    places = {name: {item.location for item in items} for name, items in index.splits.items()}
    shared = places.get("train", set()) & (places.get("val", set()) | places.get("test", set()))
    notes = [
        [f"labelled both for training and as held out: location {name}" for name in sorted(shared)],
        [f"skipped: {message}" for message in index.skipped],
        [f"near-duplicates: {first} and {second}" for first, second in index.duplicates],
        [f"not trained on, as it repeats a held-out one: {name}" for name in index.withheld],
    ]
    for lines in notes:
        for line in lines[:MOST_LINES]:
            typer.echo(line, err=True)
        if len(lines) > MOST_LINES:
            typer.echo(f"and {len(lines) - MOST_LINES} more, listed in index.json", err=True)
    for name, items in index.splits.items():
        lifted = sum(item.lifted for item in items)
        typer.echo(
            f"{name}: {len(items)} panoramas from {len(places[name])} locations"
            + (f", {lifted} lifted from LDR" if lifted else "")
        )
    typer.echo(f"Wrote {folder}")
