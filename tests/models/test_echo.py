import jax
import numpy as np
import pytest

from everlight_jax.geometry.camera import Camera
from everlight_jax.models.echo import echo
from tests.scenes import texel_directions

GRID = texel_directions(64).astype(np.float32)
WOBBLE = np.float32([[1, -0.5], [-1, 2]])
echoed = jax.jit(echo)


def seen_by(camera):
    return np.float32(camera.project(GRID)[2])[..., None]


@pytest.mark.parametrize("camera", [Camera(30.0), Camera(110.0), Camera(60.0, 12.0, 8.0)])
def test_the_horizon_stays_level_all_the_way_round(camera):
    coverage = seen_by(camera)
    image = np.where(GRID[..., 1:2] > 0, 1, -1) * np.ones(3) * coverage
    result = np.asarray(echoed(image, coverage, WOBBLE))
    assert result[30].min() > 0.5
    assert result[32].max() < -0.5


def test_there_is_no_step_at_the_border_or_the_seam():
    coverage = seen_by(Camera(60.0))
    horizon = np.asarray(echoed(GRID * coverage, coverage, WOBBLE))[32, :, 0]
    np.testing.assert_allclose(horizon[56:72], GRID[32, 56:72, 0], atol=1e-5)
    assert np.abs(horizon - np.roll(horizon, 1)).max() < 2 * np.pi / 64


def test_the_wobble_moves_the_folds():
    coverage = seen_by(Camera(60.0))
    first, second = (echoed(GRID * coverage, coverage, sign * WOBBLE) for sign in (1, -1))
    assert np.abs(first - second).max() > 0.1


@pytest.mark.parametrize("coverage", [0.0, 1.0])
def test_an_empty_or_a_full_view_gives_a_finite_echo(coverage):
    assert np.isfinite(echoed(GRID, np.full((64, 128, 1), coverage, np.float32), WOBBLE)).all()
