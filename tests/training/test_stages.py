"""The predictor's and the generator's stages, through the real commands."""

import json

import jax
import numpy as np
import pytest

import everlight_jax
from everlight_jax.cli import main
from everlight_jax.configs import smoke
from everlight_jax.io.weights import load_weights
from everlight_jax.training.adversarial import Pair, StyleObjective
from everlight_jax.training.config import load_config
from everlight_jax.training.programs import STEP, Programs
from everlight_jax.training.sharding import Layout
from everlight_jax.training.stages import make_stage


def test_smoke_training_writes_weights_that_estimate(panorama_folder, tmp_path):
    data, work = str(tmp_path / "data"), tmp_path / "work"
    assert main(["dataset", "build", str(panorama_folder), "--out", data, "--height", "32"]) == 0
    common = ["--config", "smoke", "--data", data, "--workdir", str(work)]
    longer = ["--set", "steps=60", "--set", "log_every=20", "--set", "learning_rate=0.01"]
    rarely = ["--set", "save_every=60", "--set", "validate_every=60"]
    assert main(["train", "predictor", *common, *longer, *rarely]) == 0
    assert main(["train", "generator", *common]) == 0

    def logged(stage, name):
        lines = (work / stage / "metrics.jsonl").read_text().splitlines()
        return [entry[name] for entry in map(json.loads, lines) if name in entry]

    assert logged("predictor", "loss")[-1] < 0.9 * logged("predictor", "loss")[0]
    assert min(logged("generator", "r1")) > 0
    assert set(load_weights(work / "weights.safetensors").stages) == {"predictor", "generator"}
    result = everlight_jax.load(work / "weights.safetensors").estimate(np.full((9, 12, 3), 0.5))
    assert np.isfinite(result.envmap).all()


def test_each_network_is_moved_by_its_own_loss_alone():
    objective, key = StyleObjective(smoke.get_config().generator.discriminator), jax.random.key(0)
    real, generated = np.random.default_rng(0).normal(size=(2, 2, 16, 32, 3)).astype(np.float32)
    pair = Pair(real, generated, np.zeros((2, 16, 32, 1), np.float32), None)
    shapes = jax.eval_shape(objective.init, key, pair)
    params = jax.tree.map(lambda leaf: np.random.default_rng(1).normal(size=leaf.shape), shapes)

    def sizes(name):
        def loss(params, generated):
            return objective.losses(params, {}, pair._replace(generated=generated), key)[name]

        gradients = jax.jit(jax.grad(loss, (0, 1)))(params, generated)
        return [sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(g)) > 0 for g in gradients]

    assert sizes("loss") == [False, True]
    assert sizes("discriminator_loss") == [True, False]


def test_the_ablation_has_no_light_encoder():
    def parts(name):
        stage = make_stage("generator", load_config(name, "generator"))
        return set(jax.eval_shape(stage.init, jax.random.key(0))["params"])

    assert parts("paper") - parts("ablation") == {"light_encoder"}


@pytest.mark.parametrize("name", ["predictor", "meter", "generator"])
def test_base_describes_the_shipped_weights_and_its_step_lowers(name):
    config = load_config("base", name)
    layout = Layout(jax.devices()[:1], config.batch_size, False)
    programs = Programs(make_stage(name, config), config, layout)
    shapes = jax.tree.map(np.shape, programs.run.state["ema"])
    assert shapes == jax.tree.map(np.shape, load_weights().require(name).params)
    assert "loss" in programs.steps()[STEP].out_info[1]
