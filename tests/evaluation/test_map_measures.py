import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from benchmarks.map_measures import border_steps, glows, repeated_share
from tests.scenes import texel_directions


@pytest.fixture
def envmap():
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(256, 512)), 1, mode="wrap")
    return np.exp(noise)[..., None] * np.ones(3, np.float32)


def test_only_a_pasted_frame_has_a_step_at_its_border(envmap):
    inside = np.zeros((256, 512), bool)
    inside[90:170, 200:310] = True
    across, within, beyond = border_steps(envmap, inside)
    assert [across, within] == pytest.approx([beyond] * 2, rel=0.15)
    across, within, beyond = border_steps(np.where(inside[..., None], envmap, 8), inside)
    assert across > 4 * within > 1000 * beyond


def test_copies_and_reflections_repeat_and_a_plain_horizon_does_not(envmap):
    assert repeated_share(envmap) == 0
    envmap[:, 128:256] = envmap[:, 127::-1]
    assert repeated_share(envmap) == pytest.approx(0.5, abs=0.07)
    envmap[:, 256:] = envmap[:, :256]
    assert repeated_share(envmap) == 1
    envmap[:128], envmap[128:] = 5, 1
    assert repeated_share(envmap) == 0


def test_a_glow_is_measured_against_its_own_elevation():
    grid = texel_directions(64)
    sky = np.exp(2 * grid[..., 1:2]) * np.where(grid[..., :1] > 0.8, 4, 1) * np.ones(3)
    np.testing.assert_allclose(glows(sky, [90, -90], 10), [2, 0], atol=0.05)
