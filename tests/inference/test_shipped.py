"""What the shipped weights make of real photos."""

from pathlib import Path

import jax
import numpy as np
import pytest
import skimage.data

import everlight_jax
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.sphere import flux


@pytest.fixture(scope="module")
def model():
    return everlight_jax.load()


@pytest.fixture(scope="module")
def result(model):
    return model.estimate(Path(skimage.data.data_dir) / "motorcycle_left.png")


def test_a_room_gets_a_light_but_no_sun(result):
    assert min(light.sigma for light in result.lights.listed()) > 0.03


def test_a_seed_changes_the_texture_and_not_the_lighting(result):
    other = result.with_seed(1).envmap
    assert np.median(np.abs(other / (result.envmap + 1e-6) - 1)) > 0.01
    assert jax.jit(irradiance_error)(result.envmap, other) < 0.02


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("camera", [(60, 0, 0), (150, -89, 180), (5, 80, 90)])
def test_a_blank_photo_gets_modest_light_through_any_camera(model, value, camera):
    envmap = model.estimate(np.full((48, 64, 3), value, np.uint8), *camera).envmap
    assert 0 <= envmap.min() <= flux(envmap).max() / (4 * np.pi) < 0.01 + 100 * value / 255
