"""`everlight weights`."""

from pathlib import Path
from typing import Annotated

import typer


def weights(
    files: Annotated[
        list[str], typer.Argument(metavar="shipped|FILE...", help="A later file's stages win.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the stages to one file.")
    ] = None,
) -> None:
    """List the stages in weights files, or merge them."""
    import jax

    from everlight_jax.io.weights import load_weights, save_weights

    loaded = [load_weights(None if file == "shipped" else file) for file in files]
    sources = {name: source for source in loaded for name in source.stages}
    for name, source in sources.items():
        count = sum(leaf.size for leaf in jax.tree.leaves(source.stages[name].params))
        typer.echo(f"{name}: {count:,} parameters, from {source.path} ({source.sha256[:12]})")
    if out:
        save_weights(out, {name: source.stages[name] for name, source in sources.items()})
        typer.echo(f"Wrote {out}")
