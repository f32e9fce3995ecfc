import jax
import numpy as np

from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.inference.promises import lighting_gain
from tests.scenes import synthetic_panorama, texel_directions

CURRENT, TARGET = (np.minimum(synthetic_panorama(32, seed, False), 2) for seed in (1, 2))
FREEDOM = np.clip(2 * texel_directions(32)[..., 2:] + 1.6, 0, 1).astype(np.float32)


def gain(rounds):
    return jax.jit(lighting_gain, static_argnums=3)(CURRENT, TARGET, FREEDOM, rounds, 0.01, 0.02)


def test_the_gain_matches_the_lighting_and_leaves_alone_what_is_not_free():
    found = gain(6)
    assert irradiance_error(TARGET, CURRENT) > 0.1
    assert irradiance_error(TARGET, CURRENT * np.exp(found)) < 0.02
    assert not np.any(found * (FREEDOM == 0))


def test_more_rounds_grow_no_blotches():
    np.testing.assert_allclose(gain(60), gain(6), atol=0.02)
