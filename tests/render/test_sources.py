import jax
import numpy as np
import pytest

from everlight_jax.geometry.sphere import flux
from everlight_jax.render.sources import split_sources
from tests.scenes import synthetic_panorama, texel_directions

split = jax.jit(split_sources)


@pytest.mark.parametrize("height", [20, 64, 100])
def test_splitting_keeps_the_flux(height):
    envmap = synthetic_panorama(height)
    sources = split(envmap)
    assert sources.used > 0
    total = np.sum(sources.cells, axis=(0, 1)) + np.sum(sources.flux, axis=0)
    np.testing.assert_allclose(total, flux(envmap), rtol=1e-4)


def test_a_one_texel_sun_keeps_its_direction_and_an_even_sky_has_none():
    envmap = np.ones((512, 1024, 3), np.float32)
    assert split(envmap).used == 0
    envmap[130, 707] = 1e7
    sources = split(envmap)
    assert sources.used == 1
    np.testing.assert_allclose(sources.direction[0], texel_directions(512)[130, 707], atol=1e-4)
    assert sources.spread[0] < np.pi / 512
