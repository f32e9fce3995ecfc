"""Training a stage, here or in other processes, and reading what it leaves."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import jax
import numpy as np
from orbax.checkpoint import v1 as orbax

from everlight_jax.cli import main
from everlight_jax.training.config import load_config
from everlight_jax.training.loop import train
from tests.training import toy

# The paper's networks with two levels each. Each has an array that `shard_state` splits.
TINY = {
    "predictor": ["model.height=16", "model.channels=4,24", "blur_exponents=1"],
    "generator": [
        *("model.height=8", "model.channels=8,8", "model.light_channels=4,4"),
        "discriminator.channels=8,8",
    ],
}


def real(stage, data, workdir, *settings):
    """The arguments of `everlight` that train a real network for eight steps."""
    settings = (*TINY[stage], "panorama_height=16", "validate_every=0", "log_every=1", *settings)
    places = [f"--data={data}", f"--workdir={workdir}"]
    return ["train", stage, "--config=smoke", *places, *(f"--set={each}" for each in settings)]


def run_real(*arguments):
    assert main(real(*arguments)) == 0


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def run_here(dataset, workdir, *settings, stage="predictor", **options):
    config = load_config(toy.__file__, stage, settings)
    devices = jax.devices()[:1]
    return train(stage, toy.ToyStage(config), config, dataset, workdir, devices, **options)


def running(dataset, workdir, settings, *options):
    """The toy stage in its own process."""
    command = [toy.__file__, "train", "predictor", "--config", toy.__file__]
    command += ["--data", dataset, "--workdir", workdir, "--platform=cpu", *options]
    return python(*command, *(f"--set={setting}" for setting in settings))


@contextmanager
def python(*arguments, **options):
    """A process that does not outlive the block."""
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def lines(workdir, name="metrics.jsonl", stage="predictor"):
    return [json.loads(line) for line in (workdir / stage / name).read_text().splitlines()]


def losses(workdir, stage="predictor"):
    return {line["step"]: line["loss"] for line in lines(workdir, stage=stage)}


def saved_steps(workdir, stage="predictor"):
    folders = (workdir / stage / "checkpoints").iterdir()
    return sorted(int(folder.name) for folder in folders if folder.name.isdigit())


def checkpoint(workdir, stage="predictor"):
    """Every array of the latest checkpoint."""
    path = workdir / stage / "checkpoints" / str(saved_steps(workdir, stage)[-1])
    shapes = orbax.metadata(path).metadata
    return orbax.load(path, {key: np.empty(leaf.shape, leaf.dtype) for key, leaf in shapes.items()})
