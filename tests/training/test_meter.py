import json

import jax
import numpy as np
import pytest

from everlight_jax.cli import main
from everlight_jax.errors import UsageError
from everlight_jax.io.weights import load_weights
from everlight_jax.training.config import load_config
from everlight_jax.training.meter import MAP_HEIGHT, MeterStage, principal_components

SMALL = ["model.components=16", "model.width=4", "batch_size=2", "views_per_panorama=2"]


def test_rehearsing_learns_what_the_descriptions_hold_and_ignores_empty_rows():
    settings = [*SMALL, "memory=600", "steps=1", "updates=400", "learning_rate=0.01"]
    stage = MeterStage(load_config("base", "meter", settings))
    state = jax.jit(stage.init)(jax.random.key(0))
    memory, random = jax.tree.map(np.array, state["memory"]), np.random.default_rng(0)
    causes = random.normal(size=(600, 3)).astype(np.float32)
    memory["description"] = causes @ random.normal(size=(3, memory["description"].shape[1]))
    memory["incident"] = causes * [1, 0.2, 0.2]
    memory["incident"][400:] = 99  # Past what has been seen.
    fixed = jax.tree.map(np.float32, principal_components(memory["description"], stage.model))
    state |= stage.first_state(state["params"] | fixed) | {"memory": memory, "seen": 400}

    state, _ = jax.jit(stage.rehearse)(state, jax.random.key(1))
    reading = stage.model.apply({"params": state["ema"]}, memory["description"][400:], MAP_HEIGHT)
    np.testing.assert_allclose(reading.incident, causes[400:] * [1, 0.2, 0.2], atol=0.15)
    np.testing.assert_array_equal(state["ema"]["axes"], fixed["axes"])


def test_the_command_trains_a_meter_past_the_end_of_its_memory(panorama_folder, tmp_path):
    data, work = str(tmp_path / "data"), tmp_path / "work"
    assert main(["dataset", "build", str(panorama_folder), "--out", data, "--height", "32"]) == 0
    settings = [*SMALL, "steps=2", "memory=6", "calibration_views=4", "panorama_height=32"]
    settings += ["augment.props=0", "augment.develop=0", "update_size=8", "log_every=1"]
    options = [word for setting in settings for word in ("--set", setting)]
    command = ["train", "meter", "--config", "base", "--data", data, "--workdir", str(work)]
    assert main([*command, *options]) == 0
    first, last = map(json.loads, (work / "meter/metrics.jsonl").read_text().splitlines())
    assert (last["step"], last["skipped"]) == (2, 0)
    assert last["exposure"] < first["exposure"]
    params = load_weights(work / "weights.safetensors").require("meter").params
    assert np.linalg.matrix_rank(params["detector"]["whitening"]) == 384


def test_a_memory_smaller_than_a_step_is_refused():
    with pytest.raises(UsageError, match="memory is 3. Set it to 4 or more"):
        MeterStage(load_config("base", "meter", [*SMALL, "memory=3"]))
