"""Training the toy stage, here or in other processes, and reading what it leaves."""

import json
import subprocess
import sys
from contextlib import contextmanager

import jax
import numpy as np
from orbax.checkpoint import v1 as orbax

from everlight_jax.training.config import load_config
from everlight_jax.training.loop import train
from tests.training import toy


def run_here(dataset, workdir, *settings, stage="predictor", **options):
    config = load_config(toy.__file__, stage, settings)
    devices = jax.devices()[:1]
    return train(stage, toy.ToyStage(config), config, dataset, workdir, devices, **options)


@contextmanager
def running(dataset, workdir, settings, *options):
    """`everlight train` in its own process, which does not outlive the block."""
    command = [sys.executable, toy.__file__, "train", "predictor", "--config", toy.__file__]
    command += ["--data", dataset, "--workdir", workdir, "--platform=cpu", *options]
    command += [f"--set={setting}" for setting in settings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def lines(workdir, name="metrics.jsonl"):
    return [json.loads(line) for line in (workdir / "predictor" / name).read_text().splitlines()]


def losses(workdir):
    return {line["step"]: line["loss"] for line in lines(workdir)}


def saved_steps(workdir):
    folders = (workdir / "predictor" / "checkpoints").iterdir()
    return sorted(int(folder.name) for folder in folders if folder.name.isdigit())


def checkpoint(workdir):
    """Every array of the latest checkpoint."""
    path = workdir / "predictor" / "checkpoints" / str(saved_steps(workdir)[-1])
    shapes = orbax.metadata(path).metadata
    return orbax.load(path, {key: np.empty(leaf.shape, leaf.dtype) for key, leaf in shapes.items()})
