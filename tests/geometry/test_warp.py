import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d
from scipy.spatial.transform import Rotation

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angle_between, solid_angles
from everlight_jax.geometry.warp import (
    _moving_average,
    panorama_to_photo,
    photo_to_panorama,
    photo_to_panorama_by_tiles,
)
from tests.scenes import texel_directions

to_panorama = jax.jit(photo_to_panorama, static_argnums=2)
by_tiles = jax.jit(photo_to_panorama_by_tiles, static_argnums=2)
to_photo = jax.jit(panorama_to_photo, static_argnums=(2, 3))
cameras = st.tuples(
    st.floats(25, 110), st.floats(-60, 60), st.floats(-180, 180), st.floats(0.6, 2)
).map(lambda values: Camera(*values))


def ray(camera, u, v):
    """By SciPy's rotations: roll about the view axis, then pitch about +X."""
    half = np.tan(np.radians(camera.fov_deg) / 2)
    local = np.array([(2 * u - 1) * half, (1 - 2 * v) * half / camera.aspect, -1])
    turn = Rotation.from_euler("zx", [-camera.roll_deg, camera.pitch_deg], degrees=True)
    return turn.apply(local / np.linalg.norm(local))


@given(cameras, st.integers(10, 85), st.integers(10, 85))
def test_a_marked_pixel_lands_within_half_a_texel(camera, row, column):
    photo = np.zeros((96, 96, 1), np.float32)
    photo[row - 1 : row + 2, column - 1 : column + 2] = 1
    envmap = np.asarray(to_panorama(photo, camera, 128))
    centroid = (envmap * solid_angles(128) * texel_directions(128)).sum((0, 1))
    expected = ray(camera, (column + 0.5) / 96, (row + 0.5) / 96)
    assert angle_between(centroid / envmap.sum(), expected) < 0.5 * 180 / 128


def test_positive_roll_dips_the_right_edge_and_positive_pitch_looks_up():
    assert Camera(60.0, roll_deg=10.0).rays(1, 3)[0, 2, 1] < 0
    assert Camera(60.0, pitch_deg=10.0).rays(1, 1)[0, 0, 1] > 0


@given(cameras)
def test_coverage_is_the_solid_angle_of_the_frame(camera):
    coverage = np.asarray(to_panorama(np.ones((96, 96, 1), np.float32), camera, 128))
    half = np.tan(np.radians(camera.fov_deg) / 2)
    expected = 4 * np.arcsin(np.sin(np.arctan(half)) * np.sin(np.arctan(half / camera.aspect)))
    assert (coverage * solid_angles(128)).sum() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("size", [512, 640])
@pytest.mark.parametrize("fov", [30.0, 100.0])
def test_fine_stripes_average_to_grey(size, fov):
    stripes = np.broadcast_to(np.arange(size, dtype=np.float32)[:, None] % 2, (size, size, 1))
    envmap = np.asarray(to_panorama(stripes, Camera(fov, aspect=1.0), 64))
    np.testing.assert_allclose(envmap[29:35, 61:67], 0.5, atol=0.06)


@given(st.floats(2, 170), st.floats(-90, 90), st.floats(-180, 180), st.floats(0.2, 5))
def test_the_tiles_miss_nothing(fov, pitch, roll, aspect):
    photo = np.random.default_rng(0).random((24, 24, 2), np.float32)
    camera = Camera(fov, pitch, roll, aspect)
    expected = to_panorama(photo, camera, 64)
    np.testing.assert_allclose(by_tiles(photo, camera, 64), expected, atol=1e-3)


@pytest.mark.parametrize("width", [0.5, 6.9, 7.5, 20.0, 33.0])
def test_every_form_of_the_moving_average_is_the_mean_of_a_window(width):
    photo = np.random.default_rng(0).random((520, 6, 2), np.float32)
    window = np.clip(max(width, 1) / 2 + 0.5 - np.abs(np.arange(-20, 21)), 0, 1)
    total, weight = (
        correlate1d(correlate1d(each, window, 0, mode="constant"), [1, 2, 1], 1, mode="constant")
        for each in (photo, np.ones_like(photo))
    )
    found = jax.jit(_moving_average)(photo, width / 520, 2 / 6)
    np.testing.assert_allclose(found, total / weight, atol=1e-5)


@given(cameras)
def test_a_map_of_directions_is_seen_as_the_rays(camera):
    photo = to_photo(texel_directions(128).astype(np.float32), camera, 64, 64)
    assert angle_between(photo[9, 50], ray(camera, 50.5 / 64, 9.5 / 64)) < 0.7
