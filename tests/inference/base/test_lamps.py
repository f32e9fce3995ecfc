import jax
import numpy as np

from everlight_jax.configs.base import get_config
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import direction_from_angles, flux
from everlight_jax.inference.base.lamps import LampRules, share_out
from everlight_jax.lights.gaussians import Lights
from tests.scenes import texel_directions

RULES = LampRules(**get_config().predictor.model.lamps)
# Brightest to the right, and warm.
MEAN = np.exp(2 * texel_directions(16)[..., :1]) * [1.0, 0.8, 0.5]


def shared(*azimuths, is_outdoor=False):
    direction = direction_from_angles(np.float32(azimuths), np.full(3, 10.0))
    lamps = Lights.from_flux(direction, np.float32([0.02, 0.1, 0.6]), np.ones((3, 3)))
    return jax.jit(share_out, static_argnums=4)(MEAN, lamps, Camera(60.0), is_outdoor, RULES)


def test_the_lamps_and_the_rest_add_up_to_the_mean():
    lamps, rest = shared(90, -90, 180)
    np.testing.assert_allclose(lamps.flux.sum(0) + flux(rest), flux(MEAN), rtol=1e-3)
    np.testing.assert_allclose(lamps.sigma, [0.02, 0.1, RULES.widest])


def test_outdoors_only_a_bulb_stays_small():
    sigma = shared(90, -90, 180, is_outdoor=True)[0].sigma
    np.testing.assert_allclose(sigma, [0.02, RULES.widest, RULES.widest])


def test_a_lamp_on_the_bright_side_gets_the_most():
    right, left, _ = shared(90, -90, 180)[0].flux[:, 0]
    assert right > 5 * left


def test_a_lamp_behind_the_photo_gets_nothing():
    assert shared(90, 0, 180)[0].flux[1].max() == 0
