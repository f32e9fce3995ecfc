"""The predictor's and the generator's stages, through the real commands."""

import functools
import json

import jax
import numpy as np
import pytest

import everlight_jax
from everlight_jax.io.weights import load_weights
from everlight_jax.models.predictor import predict_light_map
from everlight_jax.training.config import load_config
from everlight_jax.training.stages import make_stage
from tests.training.runs import run_real


@pytest.mark.usefixtures("unoptimised")
def test_smoke_training_writes_weights_that_estimate(dataset, tmp_path):
    work = tmp_path / "work"
    longer = "steps=24", "log_every=8", "learning_rate=0.02", "save_every=24", "validate_every=24"
    run_real("predictor", dataset, work, *longer)
    run_real("generator", dataset, work, "validate_every=8")

    def logged(stage, name):
        lines = (work / stage / "metrics.jsonl").read_text().splitlines()
        return [entry[name] for entry in map(json.loads, lines) if name in entry]

    assert logged("predictor", "loss")[-1] < 0.9 * logged("predictor", "loss")[0]
    assert min(logged("generator", "r1")) > 0
    assert set(load_weights(work / "weights.safetensors").stages) == {"predictor", "generator"}
    model = everlight_jax.load(work / "weights.safetensors")
    assert np.isfinite(model.estimate(np.full((9, 12, 3), 0.5), width=256).envmap).all()


def test_the_ablation_has_no_light_encoder():
    def parts(name):
        stage = make_stage("generator", load_config(name, "generator"))
        return set(jax.eval_shape(stage.init, jax.random.key(0))["params"])

    assert parts("paper") - parts("ablation") == {"light_encoder"}


def test_the_light_map_has_the_panoramas_size():
    config = load_config("paper", "predictor")
    stage = make_stage("predictor", config)
    params = jax.eval_shape(stage.init, jax.random.key(0))["params"]
    view = np.zeros((512, 1024, 4), np.float32)
    light_map = jax.eval_shape(functools.partial(predict_light_map, stage.model), params, view)
    assert light_map.shape == (config.panorama_height, 2 * config.panorama_height, 3)
