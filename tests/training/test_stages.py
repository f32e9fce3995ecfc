"""The predictor's and the generator's stages, through the real commands."""

import functools
import json

import jax
import numpy as np

import everlight_jax
from everlight_jax.cli import main
from everlight_jax.io.weights import load_weights
from everlight_jax.models.predictor import predict_light_map
from everlight_jax.training.config import load_config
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
