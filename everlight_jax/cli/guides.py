"""`everlight guides`."""

from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from everlight_jax.errors import EverLightError, UsageError


def guides(
    panoramas: Annotated[Path, typer.Argument(metavar="FOLDER", help="HDR or LDR panoramas.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Write the weights here, with the new bank.")
    ],
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: the shipped weights.")
    ] = None,
    licence: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those with this manifest licence.")
    ] = None,
    without: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Leave out the files named on these lines.")
    ] = None,
    quality: Annotated[int, typer.Option(min=1, max=100, help="Of the WebP images.")] = 80,
) -> None:
    """Build a bank of guides from a folder's training panoramas."""
    import jax

    from everlight_jax.guides import Source, build_bank
    from everlight_jax.inference.base.predictor import BasePredictor
    from everlight_jax.inference.stages import build_stage
    from everlight_jax.io.backbones import read_backbone
    from everlight_jax.io.names import FileNames
    from everlight_jax.io.panorama_folders import list_panoramas
    from everlight_jax.io.weights import load_weights, save_weights

    loaded = load_weights(weights)
    config = loaded.require("predictor").config
    if config.get("kind") != "base":
        raise UsageError(f"{loaded.path}: its predictor uses no guides. Give weights of `base`.")
    predictor: BasePredictor = build_stage("predictor", config)

    entries = list_panoramas(panoramas)
    names = FileNames(PurePosixPath(), [PurePosixPath(each.path.as_posix()) for each in entries])
    unwanted = {line: names.match(line) for line in (_lines(without) if without else ())}
    if strangers := [line for line, found in unwanted.items() if not found]:
        raise EverLightError(f"{without}: {panoramas} has no {strangers[0]}. Correct that line.")
    left_out = set().union(*unwanted.values())
    chosen = [
        entry
        for number, entry in enumerate(entries)
        if entry.split in ("train", "")
        and number not in left_out
        and (licence is None or entry.licence.casefold() == licence.casefold())
    ]
    if not chosen:
        raise EverLightError(f"{panoramas}: no panorama is left for a bank. Check its manifest.")
    stems = [entry.path.stem for entry in chosen]
    sources = [
        Source(
            stem if stems.count(stem) == 1 else entry.name,
            *(entry.path, entry.location or entry.name),
            {"indoor": 0, "outdoor": 1}.get(entry.environment, -1),
        )
        for stem, entry in zip(stems, chosen, strict=True)
    ]

    def report(done: int) -> None:
        if done % 20 == 0:
            typer.echo(f"Guides: {done}/{len(sources)}")

    backbone = jax.device_put(predictor.backbone_params(read_backbone(predictor.backbone)))
    bank = build_bank(sources, predictor.extractor, backbone, quality, report)
    save_weights(out, loaded.stages | {"guides": bank.stage})
    size = sum(each.nbytes for each in bank.stage.params.values())
    typer.echo(f"Wrote {out}, with {len(sources)} guides in {size / 1e6:.1f} MB")


def _lines(path: Path) -> list[str]:
    """Without comments, which start at #."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise EverLightError(f"{path}: cannot be read. Give a UTF-8 list of names.") from error
    return [name for line in text.splitlines() if (name := line.partition("#")[0].strip())]
