"""A stage with batches of its own, calibration tensors and a nested model config."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from everlight_jax.configs.common import loop_config
from everlight_jax.io.weights import load_weights
from everlight_jax.training.dry_run import dry_run
from everlight_jax.training.loop import train
from everlight_jax.training.supervised import SupervisedStage
from tests.training.runs import lines

SLOPE = np.array([[1.0], [-2.0]], np.float32)
BASIS = np.array([[2.0, 0.0], [0.0, 0.5]], np.float32)


class Points:
    def __init__(self, sharding, offset):
        self.sharding, self.offset = sharding, offset

    def batches(self, first=0):
        for number in itertools.count(first):
            x = np.random.default_rng(number).normal(size=(8, 2)).astype(np.float32)
            yield jax.device_put({"x": x, "y": x @ BASIS @ SLOPE + self.offset}, self.sharding)


class LineStage(SupervisedStage):
    def batch_shapes(self):
        return {key: jax.ShapeDtypeStruct((8, n), jnp.float32) for key, n in (("x", 2), ("y", 1))}

    def loaders(self, training, validation, sharding, folder):
        self.given = len(training), len(validation), folder
        return Points(sharding, 0), Points(sharding, 3)

    def init(self, key):
        return self.first_state({"slope": jnp.zeros((2, 1)), "calibration": {"basis": BASIS}})

    def score(self, params, batch):
        guess = batch["x"] @ params["calibration"]["basis"] @ params["slope"]
        return {"loss": jnp.abs(guess - batch["y"]).mean()}

    def step(self, state, frozen, batch, key):
        return self.descend(state, lambda params: self.score(params, batch))

    def validate(self, state, frozen, batch, key):
        return self.score(state["ema"], batch), jnp.zeros((2, 2, 3))


def test_a_stage_trains_on_its_own_batches_and_keeps_its_calibration(dataset, tmp_path):
    model = {"head": {"sizes": (2, 1)}}
    config = loop_config(steps=80, batch_size=8, learning_rate=0.2, weight_decay=0.01, model=model)
    stage, devices = LineStage(config, largest_gradient=10.0), jax.devices()[:1]
    assert dry_run(stage, config, devices)["Parameters"] == "6"
    outcome = train("predictor", stage, config, dataset, tmp_path, devices)

    assert stage.given[1:] == (2, tmp_path)
    trained = load_weights(outcome.weights).require("predictor")
    assert trained.config == model
    np.testing.assert_array_equal(trained.params["calibration"]["basis"], BASIS)
    np.testing.assert_allclose(trained.params["slope"], SLOPE, atol=0.05)
    assert abs(lines(tmp_path, "validation.jsonl")[-1]["loss"] - 3) < 0.1
