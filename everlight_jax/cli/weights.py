"""`everlight weights`."""

from pathlib import Path
from typing import Annotated

import typer

from everlight_jax.errors import UsageError


def weights(
    files: Annotated[
        list[str], typer.Argument(metavar="shipped|FILE...", help="A later file's stages win.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the stages to one file.")
    ] = None,
    average: Annotated[
        bool, typer.Option("--average", help="Average a stage over the files that hold it.")
    ] = False,
    without: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Leave this stage out.")
    ] = None,
) -> None:
    """List the stages in weights files, or merge them."""
    import jax

    from everlight_jax.io.weights import average_stage, load_weights, save_weights

    loaded = [load_weights(None if file == "shipped" else file) for file in files]
    sources = {name: source for source in loaded for name in source.stages}
    for name in dict.fromkeys(without or ()):
        if sources.pop(name, None) is None:
            raise UsageError(
                f"--without {name}: no file holds it. Give one of {', '.join(sources)}."
            )
    for name, source in sources.items():
        count = sum(leaf.size for leaf in jax.tree.leaves(source.stages[name].params))
        used = [each for each in loaded if name in each.stages] if average else [source]
        origin = " and ".join(f"{each.path} ({each.sha256[:12]})" for each in used)
        typer.echo(f"{name}: {count:,} parameters, from {origin}")
    if out:
        stages = {
            name: average_stage(loaded, name) if average else source.stages[name]
            for name, source in sources.items()
        }
        save_weights(out, stages)
        typer.echo(f"Wrote {out}")
