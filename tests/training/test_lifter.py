import jax
import numpy as np
import pytest

from everlight_jax.configs.lifter import lifter_config
from everlight_jax.data.batch import Panoramas
from everlight_jax.lights.gaussians import Lights
from everlight_jax.training.lifter import LifterStage


def skies(suns, lifted=(False,) * 4):
    """Even skies over darker ground, each with a sun of the given radiance."""
    radiance = np.ones((4, 32, 64, 3), np.float32)
    radiance[:, 16:] = 0.5
    for index, sun in enumerate(suns):
        radiance[index, 7:10, 10 * index : 10 * index + 3] = sun
    return Panoramas(
        log_radiance=np.log(radiance).astype(np.float16),
        valid=np.ones((4, 32, 64), bool),
        lights=Lights(np.ones((4, 1, 3)), np.ones((4, 1)), np.ones((4, 1, 3))),
        threshold=np.ones(4),
        outdoor=np.ones(4, np.int32),
        lifted=np.array(lifted),
    )


@pytest.fixture(scope="module")
def stage():
    config = lifter_config(smoke=True)
    config.update(steps=150, learning_rate=1e-2)
    stage = LifterStage(config)
    return jax.jit(stage.init)(jax.random.key(0)), jax.jit(stage.step), jax.jit(stage.validate)


def test_training_learns_a_suns_strength(stage):
    state, step, validate = stage
    batch, keys = skies([400] * 4), jax.random.split(jax.random.key(1), 150)
    before, _ = validate(state, {}, batch, keys[0])
    for key in keys:
        state, _ = step(state, {}, batch, key)
    after, picture = jax.device_get(validate(state, {}, batch, keys[0]))
    assert after["irradiance_error"] < 0.5 * after["unlifted_error"] < before["irradiance_error"]
    assert picture.shape[-1] == 3 and 0 <= picture.min() < picture.max() <= 1


def test_lifted_panoramas_teach_nothing(stage):
    state, step, _ = stage
    lifted = False, False, True, True

    def loss(*suns):
        return float(step(state, {}, skies(suns, lifted), jax.random.key(0))[1]["loss"])

    assert loss(400, 400, 400, 400) == loss(400, 400, 9, 9) != loss(400, 9, 400, 400)
