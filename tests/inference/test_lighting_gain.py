import jax
import numpy as np

from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.inference.promises import lighting_gain


@jax.jit
def error_after(current, target, rounds):
    gain = lighting_gain(current, target, None, 1.0, rounds, 3.0)
    return irradiance_error(target, current * jax.numpy.exp(gain))


def test_each_further_round_brings_a_patchy_map_nearer_to_the_lighting():
    patches = np.random.default_rng(0).normal(0, 1, (8, 16, 1)).repeat(4, 0).repeat(4, 1)
    target = np.linspace(2, 0.3, 32)[:, None, None] * np.ones((32, 64, 3))
    errors = [float(error_after(np.exp(patches) * target, target, n)) for n in (6, 24, 96, 384)]
    assert errors == sorted(errors, reverse=True) and errors[2] < 0.015
