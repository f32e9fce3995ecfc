import io

import jax
import numpy as np
import pytest
import skimage.data
from ml_collections import ConfigDict
from PIL import Image

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.draws import Draws
from everlight_jax.data.photography import dye, saved_as_jpeg
from everlight_jax.data.props import Props, Staging, add_props
from everlight_jax.data.views import PLAIN, sample_views
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angle_between, direction_from_angles
from everlight_jax.geometry.srgb import linear_from_srgb, srgb_from_linear
from everlight_jax.geometry.warp import panorama_to_photo
from everlight_jax.lights.gaussians import Lights
from tests.scenes import texel_directions

COUNT = 6


@pytest.fixture(scope="module")
def views():
    """Of a map that is brightest towards its one light, stretched, mirrored and tinted."""
    towards = np.asarray(direction_from_angles(36.0, 30.0))
    log_radiance = (texel_directions(64) @ towards)[..., None] * np.float16([1, 0.8, 0.6])
    lights = Lights(towards[None], np.float32([0.01]), np.ones((1, 3), np.float32))
    valid = np.ones((64, 128), bool)
    one = Panoramas(log_radiance, valid, lights, np.float32(9), np.int32(1), np.False_)
    batch = jax.tree.map(lambda field: np.stack([field] * COUNT), one)
    augment = ConfigDict(PLAIN.to_dict() | {"stretch": 0.3, "tint": 0.1, "saturation": 0.2})
    return jax.device_get(jax.jit(lambda: sample_views(batch, jax.random.key(0), 64, augment))())


def test_the_lights_move_with_the_map(views):
    brightest = views.residual[..., 1].reshape(COUNT, -1).argmax(axis=1)
    peaks = texel_directions(64).reshape(-1, 3)[brightest]
    assert angle_between(peaks, views.lights.direction[:, 0]).max() < 4
    assert np.ptp(views.lights.direction[:, 0, 0]) > 0.5


def test_the_photo_is_what_its_camera_sees_of_the_map(views):
    see = jax.jit(jax.vmap(lambda envmap, camera: panorama_to_photo(envmap, camera, 224, 224)))
    expected = np.minimum(see(views.residual, views.camera), 1)
    np.testing.assert_allclose(views.photo[..., :3], expected, rtol=0.02)


@pytest.mark.parametrize(("is_box", "distance", "chord"), [(False, 4.134, 1.732), (True, 4, 2)])
def test_a_ray_meets_a_prop_where_geometry_says(is_box, distance, chord):
    one, flag = np.ones((1, 1)), np.full((1, 1), True)
    props = Props((0.5 * one, 0 * one, -5 * one), (one,) * 3, 0 * one, flag & is_box, flag)
    zero = np.zeros(1)
    met = props.meet((zero,) * 3, (zero, zero, zero - 1))
    np.testing.assert_allclose(np.ravel(met), [distance, chord], atol=1e-3)
    assert props.meet((zero,) * 3, (zero, zero, zero + 1))[1] < 0


def test_props_cast_shadows_away_from_the_sun():
    @jax.jit
    def shadows_beside(azimuth, draws):
        sun = Lights.from_flux(
            direction_from_angles(azimuth, 60.0)[None], np.float32([0.01]), np.full((1, 3), 30.0)
        )
        # Red ground under white light: only shadowed ground is a darker pure red.
        ground, sky = np.broadcast_to([1.0, 0, 0], (64, 64, 3)), np.full((8, 16, 3), 0.1)
        paint, staging = np.zeros((4, 8, 3), np.float32), Staging(np.True_, np.False_)
        seen = add_props(ground, Camera(60.0, -35.0), sky, sun, paint, staging, draws)
        prop = seen[..., 1] > 0
        shadow = ~prop & (seen[..., 0] < 0.3)
        return (shadow[:, :-1] & prop[:, 1:]).sum(), (prop[:, :-1] & shadow[:, 1:]).sum()

    left, right = np.sum([shadows_beside(90.0, one_draw(seed)) for seed in range(8)], axis=0)
    assert left > 2 * right
    left, right = np.sum([shadows_beside(-90.0, one_draw(seed)) for seed in range(8)], axis=0)
    assert right > 2 * left


def one_draw(seed):
    return jax.tree.map(lambda field: field[0], Draws.batch(jax.random.key(seed), 1))


def test_a_saved_view_loses_what_pillows_jpeg_does():
    codes = skimage.data.coffee()[:256, :320]
    photo, errors = linear_from_srgb(codes / 255), []
    for quality in (92, 60):
        Image.fromarray(codes).save(file := io.BytesIO(), "JPEG", quality=quality)
        errors.append(np.abs(np.asarray(Image.open(file), float) - codes).mean())
    saved = srgb_from_linear(jax.jit(saved_as_jpeg)(photo, one_draw(0)))
    assert 0.8 * errors[0] < np.abs(255 * saved - codes).mean() < 1.2 * errors[1]


def test_dye_colours_a_grey_surface():
    dyed = np.array([jax.jit(dye)(np.ones((12, 12, 3)), one_draw(seed)) for seed in range(6)])
    assert np.median(dyed.max(axis=-1) / dyed.min(axis=-1)) > 2 and dyed.min() > 0
