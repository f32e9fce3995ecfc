import re
import subprocess
import sys

import jax
import pytest

from everlight_jax.backend import forms_for, on_cpu
from everlight_jax.training.config import load_config
from everlight_jax.training.dry_run import dry_run
from everlight_jax.training.programs import Programs
from everlight_jax.training.sharding import Layout
from everlight_jax.training.stages import make_stage
from tests.training import toy


@pytest.mark.parametrize("sharded", [False, True])
def test_a_dry_run_counts_what_a_device_of_an_absent_pod_holds(sharded):
    command = [sys.executable, toy.__file__, "train", "generator", "--config", toy.__file__]
    command += [
        "--dry-run",
        "--devices=8",
        f"--set=shard_state={sharded}",
        "--set=model.width=4096",
    ]
    printed = subprocess.run([*command, "--platform=tpu"], capture_output=True, text=True).stdout
    table = dict(re.findall(r"(.+?): +(.+)", printed))
    parameters = 96 * 4096 + 4096 + 1
    assert table["Parameters"] == f"{parameters:,}"
    # Parameters, their average and Adam's two moments, as float32 on eight devices.
    state = round(4 * 4 * parameters / (8 if sharded else 1) / 1e6, 1)
    assert table["State on a device"] == f"{state} MB"
    pattern = r"[\d.]+ GFLOP, ([\d.]+) MB of memory, ([\d.]+) MB exchanged"
    memory, exchanged = map(float, re.fullmatch(pattern, table["Step, on a device"]).groups())
    assert memory >= state
    assert sharded or exchanged == round(4 * parameters / 1e6, 1)  # The gradients.
    assert "Extra step, every 3, on a device" in table
    assert table["Lowers for tpu"].startswith("yes")


@pytest.mark.parametrize("stage", ["predictor", "generator", "lifter"])
def test_the_papers_steps_lower_for_tpu_with_no_call_to_the_host(stage):
    config = load_config("paper", stage, ["validate_kid=false"] * (stage == "generator"))
    layout = Layout(jax.devices()[:1], config.batch_size, shard_state=False)
    with forms_for("tpu"):
        steps = Programs(make_stage(stage, config), config, layout).steps("tpu")
    for lowered in steps.values():
        text = lowered.as_text()
        assert "stablehlo.convolution" in text and "callback" not in text and "lapack" not in text
        assert stage == "lifter" or "bf16" in text


def test_a_dry_run_takes_the_forms_of_the_platform_that_it_stands_in_for():
    config, seen = load_config(toy.__file__, "generator"), []

    class Watched(toy.ToyStage):
        def step(self, *arguments):
            seen.append(on_cpu())
            return super().step(*arguments)

    dry_run(Watched(config), config, jax.devices("cpu")[:1], "tpu")
    assert seen == [False, False]
    assert on_cpu()
