"""`everlight train`."""

import time
from enum import StrEnum
from typing import Annotated

import typer

from everlight_jax.cli.dataset import require_train_extra
from everlight_jax.cli.memory import reuse_freed_memory
from everlight_jax.cli.terminal import describe_devices
from everlight_jax.errors import UsageError

STAGES = ("predictor", "generator", "lifter")
Platform = StrEnum("Platform", ["cpu", "gpu", "tpu"])


def train(
    stage: Annotated[str, typer.Argument(metavar="|".join(STAGES), help="The network to train.")],
    config: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="base, paper, ablation, smoke or a file.")
    ],
    data: Annotated[
        str | None, typer.Option(metavar="DIR", help="The --out of `everlight dataset build`.")
    ] = None,
    workdir: Annotated[
        str | None, typer.Option(metavar="DIR", help="For weights and logs. May be gs://.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the stage's config."),
    ] = None,
    init: Annotated[
        str | None, typer.Option(metavar="shipped|FILE", help="Fine-tune these weights.")
    ] = None,
    platform: Annotated[
        Platform | None, typer.Option(help="Train on this kind of device, or fail.")
    ] = None,
    devices: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=4096, help="Use N devices; a CPU simulates them."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Compile a step, print its costs and stop.")
    ] = False,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Join the other hosts of a TPU pod.")
    ] = False,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", envvar="EVERLIGHT_COORDINATOR", help="Process 0's."),
    ] = None,
    processes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, envvar="EVERLIGHT_PROCESSES", help="How many there are."),
    ] = None,
    process_id: Annotated[
        int | None,
        typer.Option(metavar="I", min=0, envvar="EVERLIGHT_PROCESS_ID", help="This one, from 0."),
    ] = None,
) -> None:
    """Train a network. The same command resumes an interrupted run."""
    started = time.monotonic()
    if platform == "cpu":
        reuse_freed_memory(training=True)
    require_train_extra()
    from everlight_jax.io.buckets import absolute, as_path
    from everlight_jax.io.weights import load_weights
    from everlight_jax.training.config import load_config
    from everlight_jax.training.migration import hand_over_if_retired, keeps_its_schedule
    from everlight_jax.training.sharding import Cluster, find_devices
    from everlight_jax.training.stages import make_stage

    name, kind = stage, platform and str(platform)
    folder = absolute(workdir) / name if workdir and not dry_run else None
    if folder:
        hand_over_if_retired(folder)
    if name not in STAGES:
        raise UsageError(f"{name}: no such stage. Give {', '.join(STAGES)}.")
    fine_tune = bool(init) and not (folder and keeps_its_schedule(folder))
    options = load_config(config, name, settings or (), fine_tune)
    if dry_run:
        from everlight_jax.training.dry_run import dry_run as costs
        from everlight_jax.training.sharding import stand_in_devices

        found = stand_in_devices(kind, devices)
        typer.echo(f"Compiling the {name} for {describe_devices(found)}")
        for label, value in costs(make_stage(name, options), options, found, kind).items():
            typer.echo(f"{label + ':':<36}{value}")
        return
    if data is None or workdir is None:
        raise UsageError("Training needs --data and --workdir. Give both, or use --dry-run.")
    initial = load_weights(None if init == "shipped" else init) if init else None

    from everlight_jax.training import loop
    from everlight_jax.training.exports import BEST
    from everlight_jax.training.monitor import say

    cluster = Cluster(coordinator, processes, process_id)
    found = find_devices(kind, devices, cluster if distributed or cluster != Cluster() else None)
    say(f"Training the {name} on {describe_devices(found)}")
    folders = as_path(data), as_path(workdir)
    outcome = loop.train(
        name, make_stage(name, options), options, *folders, found, initial, started
    )
    say(f"Saved step {outcome.step} of {options.steps}. The weights are {outcome.weights}")
    if (best := outcome.best) and best.step != outcome.step:
        say(
            f"Step {best.step} validated best, with {best.name} {best.score:.4g}. Its weights are "
            f"{outcome.weights.parent / name / BEST}"
        )
    if outcome.step < options.steps:
        say("Stopped early. The same command resumes.")
        if outcome.signal:  # Not a success: a scheduler should start it again.
            raise typer.Exit(128 + outcome.signal)
