"""`everlight evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from everlight_jax.cli.options import Out, Weights
from everlight_jax.cli.terminal import describe_devices, progress
from everlight_jax.errors import UsageError

MODEL = "everlight"


def evaluate(
    panoramas: Annotated[Path, typer.Option(metavar="FOLDER", help="The true HDR panoramas.")],
    out: Out,
    weights: Weights = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FOLDER", help="Also score this folder of maps. Repeatable."),
    ] = None,
    yaw: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DEG", help="How far right of centre its maps show the photo."),
    ] = None,
    model: Annotated[bool, typer.Option(help="Run and score our model.")] = True,
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="nine-spheres, three-spheres, ours or camera. Repeatable; all by default.",
        ),
    ] = None,
    fid_reference: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also give FID and KID against these panoramas."),
    ] = None,
    crops_only: Annotated[
        bool, typer.Option("--crops-only", help="Write the crops for other methods, and stop.")
    ] = False,
    crops: Annotated[
        int | None,
        typer.Option(metavar="N", help="Crops of each panorama, in place of the protocol's."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this split of manifest.csv.")
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(metavar="indoor|outdoor", help="The label of panoramas that have none."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Chooses the crops.")] = 0,
) -> None:
    """Score the model, or any method's maps, against HDR panoramas."""
    folders, yaws = _pairs("--predictions", predictions), _yaws(_pairs("--yaw", yaw))
    if unknown := sorted(yaws.keys() - folders.keys()):
        raise UsageError(f"--yaw names '{unknown[0]}', and no --predictions does. Match the names.")
    if crops_only and (folders or weights or fid_reference):
        raise UsageError("--crops-only scores nothing. Leave out the options that are for scoring.")
    if weights and not model:
        raise UsageError("--weights is for the model that --no-model leaves out. Give only one.")

    from everlight_jax.api import load
    from everlight_jax.evaluation import outputs, run
    from everlight_jax.evaluation.crops import find_panoramas, plan_shots
    from everlight_jax.evaluation.methods import FolderMethod, ModelMethod
    from everlight_jax.evaluation.protocols import choose_protocols
    from everlight_jax.evaluation.realism import Realism
    from everlight_jax.evaluation.tables import markdown
    from everlight_jax.runtime.devices import find_devices

    protocols = choose_protocols(protocol or (), crops)
    run.check_method_names([MODEL, *folders] if model else folders)
    entries = find_panoramas(panoramas, split, environment)
    outputs.require_writable(out)
    if crops_only:
        with progress("crops", len(entries)) as advance:
            count = outputs.write_crops(entries, protocols, seed, out, advance)
        typer.echo(f"Wrote {count} crops and {out / outputs.CROP_MANIFEST}")
        return

    shots = [shot for entry in entries for shot in plan_shots(entry, protocols, seed)]
    others = {
        name: FolderMethod(Path(folder).expanduser(), shots, yaws.get(name, 0.0))
        for name, folder in folders.items()
    }
    methods = {MODEL: ModelMethod(load(weights)), **others} if model else others
    devices = describe_devices(find_devices(None)[:1])
    typer.echo(f"Scoring {len(shots)} crops of {len(entries)} panoramas on {devices}")
    realism = Realism(fid_reference, seed) if fid_reference else None
    with progress("evaluate", len(entries)) as advance:
        evaluation = run.evaluate(entries, methods, protocols, seed, realism, advance)
    evaluation.results["methods"] = {name: method.record() for name, method in methods.items()}
    outputs.write_results(evaluation, out)
    typer.echo(f"\n{markdown(evaluation.results)}\nWrote {out / outputs.REPORT}")


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for each in given or ():
        name, _, value = each.partition("=")
        if not name or not value or name in pairs:
            raise UsageError(f"{option} {each}: give NAME=VALUE, with each name once.")
        pairs[name] = value
    return pairs


def _yaws(given: dict[str, str]) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in given.items()}
    except ValueError as error:
        raise UsageError("--yaw takes NAME=DEGREES, such as mine=-90.") from error
