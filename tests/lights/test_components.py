import jax
import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import coo_matrix, csgraph

from everlight_jax.geometry.sphere import solid_angles
from everlight_jax.lights.components import (
    blur_across_seam,
    connected_components,
    label_sources,
    sphere_percentile,
)


def wrapped_labels(mask):
    """SciPy's labels on the map with its first column repeated, joined across the seam."""
    labels, count = ndimage.label(np.hstack([mask, mask[:, :1]]), np.ones((3, 3)))
    seam = coo_matrix((np.ones(len(mask)), (labels[:, 0], labels[:, -1])), (count + 1, count + 1))
    return csgraph.connected_components(seam, directed=False)[1][labels[:, :-1]]


@pytest.mark.parametrize("density", [0.1, 0.35, 0.45, 1.0])
def test_components_are_scipys_joined_at_the_seam(density):
    for seed in range(5):
        mask = np.random.default_rng(seed).random((24, 48)) < density
        ours = np.asarray(jax.jit(connected_components)(mask))[mask]
        theirs = wrapped_labels(mask)[mask]
        assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


@pytest.mark.parametrize("percent", [10, 50, 98.5])
def test_percentile_is_numpys_weighted_by_solid_angle(percent):
    values = np.exp(5 * np.random.default_rng(0).normal(size=(32, 64))).astype(np.float32)
    weights = np.broadcast_to(solid_angles(32)[..., 0], values.shape).astype(float)
    expected = np.percentile(values, percent, weights=weights, method="inverted_cdf")
    assert jax.jit(sphere_percentile)(values, percent) == expected


def test_blur_is_scipys_across_the_seam():
    values = np.zeros((32, 64), np.float32)
    values[16, 0] = 1
    blurred = jax.jit(blur_across_seam, static_argnums=1)(values, 1.7 * np.pi / 32)
    expected = ndimage.gaussian_filter(values, 1.7, mode="wrap", truncate=3)
    np.testing.assert_allclose(blurred, expected, atol=1e-6)


@pytest.mark.parametrize(("dip", "sources"), [(0.9, 1), (0.5, 2)])
def test_peaks_part_where_the_map_dips_between_them(dip, sources):
    brightness = np.zeros((8, 16), np.float32)
    brightness[4, 3:8] = 0.2, 1, dip, 1, 0.2
    labels = np.asarray(jax.jit(label_sources)(brightness, 0.0, 0.8))
    assert len(set(labels[4, 3:8])) == sources
