import math

import jax
import numpy as np
import pytest

from everlight_jax.configs.base import get_config
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import (
    angle_between,
    angles_from_direction,
    direction_from_angles,
)
from everlight_jax.inference.base.sun import SunRules, decide_sun
from everlight_jax.inference.types import SunHint
from everlight_jax.models.base.predictor import Lighting

RULES = SunRules(**get_config().predictor.model.sun)
CAMERA = Camera(60.0, 0.0, 0.0, 1.5)
UNSEEN = np.full((28, 28), -30, np.float32)
_decide = jax.jit(decide_sun, static_argnums=4)


def decide(logit, azimuth=120.0, elevation=40.0, cells=UNSEEN, **told):
    ambient, side = np.ones((16, 32, 3)), 0.3 * direction_from_angles(azimuth, 0.0)
    lighting = Lighting(ambient, ambient, side, 3.0, float(logit), elevation, np.full(3, 9.0), 0.01)
    return _decide(lighting, cells, CAMERA, SunHint(**told), RULES)


@pytest.mark.parametrize(
    ("logit", "told", "is_present"),
    [(3, math.nan, True), (-3, math.nan, False), (3, 0.0, False), (-9, 1.0, True)],
)
def test_what_is_told_overrides_the_network(logit, told, is_present):
    sun = decide(logit, presence=told)
    assert sun.is_present == is_present
    np.testing.assert_allclose(sun.light.flux, 9, rtol=1e-4)


def test_a_known_elevation_is_used_and_the_azimuth_kept():
    angles = angles_from_direction(decide(3, elevation_deg=12.0).light.direction[0])
    np.testing.assert_allclose(angles, [120, 12], atol=0.01)


def test_there_is_no_sun_at_night_unless_the_user_says_so():
    assert not decide(9, elevation_deg=-20.0).is_present
    told = decide(9, elevation_deg=-20.0, presence=1.0)
    assert told.is_present and told.light.direction[0, 1] > 0


@pytest.mark.parametrize("told", [math.nan, 10.0])
def test_a_sun_that_the_photo_does_not_show_is_just_outside_it(told):
    direction = decide(3, azimuth=20.0, elevation=10.0, elevation_deg=told).light.direction[0]
    assert not CAMERA.project(direction)[2]
    assert angle_between(direction, direction_from_angles(20.0, 10.0)) < 18


def test_a_sun_in_view_is_where_its_cells_are():
    cells = UNSEEN.copy()
    cells[6:8, 20] = 5
    sun = decide(-9, cells=cells)
    assert sun.is_present and sun.is_in_view
    place = CAMERA.project(sun.light.direction[0])[:2]
    np.testing.assert_allclose(place, [20.5 / 28, 7 / 28], atol=0.002)
