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


def plaid_with_subject(half_width):
    """A fine pattern of ±0.2, and in the middle of the photo a subject at 3."""
    rows, columns = np.mgrid[:64, :128]
    subject = (np.abs(columns - 63.5) < half_width) & (np.abs(rows - 31.5) < half_width)
    pattern = 0.2 * (-1.0) ** rows
    return np.where(subject, 3, pattern)[..., None] * np.ones(3), np.float32(subject)[..., None]


def test_the_subject_is_not_repeated_and_the_background_takes_its_place():
    image, subject = plaid_with_subject(3)
    coverage, behind = seen_by(Camera(70.0)), np.s_[29:35, np.r_[6:44, 84:122]]
    assert echoed(image, coverage, WOBBLE)[behind].max() > 2
    wider = plaid_with_subject(5)[1]
    result = np.asarray(echoed(image, coverage, WOBBLE, wider))
    assert result[behind].max() < 0.3
    assert np.abs(np.diff(result[behind], axis=0)).mean() > 0.3
    np.testing.assert_allclose(result[subject[..., 0] > 0], 3, atol=0.01)


def test_no_foreground_leaves_the_echo_as_it_is():
    image, coverage = plaid_with_subject(3)[0], seen_by(Camera(70.0))
    plain, veiled = (echoed(image, coverage, WOBBLE, m) for m in (None, np.zeros((32, 64, 1))))
    np.testing.assert_allclose(veiled, plain, atol=1e-5)


def test_a_photo_that_is_all_subject_goes_out_of_focus_in_its_own_colour():
    image, coverage = 0.5 + plaid_with_subject(0)[0], seen_by(Camera(70.0))
    result = echoed(image, coverage, WOBBLE, np.ones((64, 128, 1)))
    np.testing.assert_allclose(result[28:36, :30], 0.5, atol=0.2 / 4)
