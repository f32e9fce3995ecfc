import jax
import numpy as np
import pytest
from scipy import ndimage

from everlight_jax.geometry.blur import cosine_blur, irradiance_error
from everlight_jax.geometry.resize import resize_map, turn_map, upsample_map
from everlight_jax.geometry.sphere import flux
from tests.scenes import synthetic_panorama, texel_directions


@pytest.mark.parametrize("height", [7, 12, 24, 48, 80])
@pytest.mark.parametrize("texel", [(0, 0), (20, 95)])
def test_resizing_keeps_the_flux_of_a_one_texel_sun(height, texel):
    envmap = np.zeros((48, 96, 1), np.float32)
    envmap[texel] = 2e5
    resized = np.asarray(jax.jit(resize_map, static_argnums=1)(envmap, height))
    assert resized.min() >= 0
    np.testing.assert_allclose(flux(resized), flux(envmap), rtol=1e-4)


def test_upsampling_is_bilinear_across_the_seam():
    envmap = np.random.default_rng(0).random((4, 8, 1), np.float32)
    wide = ndimage.zoom(np.tile(envmap[..., 0], 3), 4, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(upsample_map(envmap, 16)[..., 0], wide[:, 32:64], atol=1e-6)


def test_turning_brings_an_azimuth_to_the_centre():
    turned = np.asarray(turn_map(texel_directions(32), 90.0))
    np.testing.assert_allclose(turned[15:17, 31:33].mean((0, 1)), [1, 0, 0], atol=0.01)


def test_irradiance_under_a_uniform_sky_is_the_share_of_sky_seen():
    sky = (texel_directions(32)[..., 1:2] > 0).astype(np.float32)
    expected = (1 + texel_directions(8)[..., 1:2]) / 2
    np.testing.assert_allclose(cosine_blur(sky, 1, 8), expected, atol=0.005)


def test_irradiance_error_is_relative_to_the_truth():
    envmap = synthetic_panorama(32)
    assert jax.jit(irradiance_error)(envmap, 1.25 * envmap) == pytest.approx(0.25, abs=1e-4)
