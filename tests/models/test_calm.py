import jax
import numpy as np

from everlight_jax.models.calm import calm

SKY = np.linspace(1, -1, 128, dtype=np.float32)[:, None, None] * np.ones((256, 3), np.float32)


@jax.jit
def calmed(correction, coverage=0 * SKY[..., :1]):
    return calm(correction, coverage)


def grain(strength, seed=0):
    coarse = np.random.default_rng(seed).normal(0, strength, (64, 128, 1)).astype(np.float32)
    return np.roll(coarse.repeat(2, axis=0).repeat(2, axis=1), 1, axis=(0, 1))


def test_a_blot_and_a_line_are_painted_over():
    clean = SKY + grain(0.01)
    marked = clean.copy()
    marked[50:62, 40:48] += grain(1.0, seed=1)[:12, :8] - 1
    marked[80, 150:190] -= 1
    assert np.abs(marked - clean).max() > 2
    assert np.abs(calmed(marked) - clean).max() < 0.15


def test_a_texture_that_goes_all_the_way_round_is_kept():
    textured = SKY + grain(0.3)
    assert np.std(calmed(textured) - textured) < 0.1 * 0.3


def test_there_is_no_seam():
    marked = SKY + grain(0.01)
    marked[50:62, 124:132] -= 1
    turned = np.roll(calmed(np.roll(marked, 128, axis=1)), -128, axis=1)
    np.testing.assert_allclose(turned, calmed(marked), atol=1e-4)


def test_what_lies_under_the_photo_leaves_no_edge():
    coverage = np.zeros((128, 256, 1), np.float32)
    coverage[48:80, 104:152] = 1
    assert np.abs(calmed(grain(0.01) + coverage, coverage)).max() < 0.1
