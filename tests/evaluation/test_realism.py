import itertools

import numpy as np
import pytest
import scipy.linalg

from everlight_jax.evaluation.realism import Realism, _features, frechet_distance, kernel_distance
from tests.scenes import synthetic_panorama

random = np.random.default_rng(0)


def test_fid_is_the_textbook_formula():
    first, second = (
        random.normal(size=(60, 5)),
        random.normal(1, 2, (40, 5)) @ random.random((5, 5)),
    )
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.sum((first.mean(0) - second.mean(0)) ** 2)
    expected += np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert frechet_distance(first, second) == pytest.approx(expected)


def test_fid_of_a_shift_is_its_square_with_fewer_images_than_features():
    features = random.normal(size=(5, 100))
    assert frechet_distance(features, features + 0.5) == pytest.approx(25)


def test_kid_averages_the_cubic_kernel_over_pairs_from_different_scenes():
    made = list(zip(random.normal(size=(6, 4)), "aabbcd", strict=True))
    real = list(zip(random.normal(1, 1, (4, 4)), "aefg", strict=True))

    def mean_kernel(first, second):
        pairs = itertools.product(first, second)
        return np.mean([(x @ y / 4 + 1) ** 3 for (x, at), (y, other) in pairs if at != other])

    expected = mean_kernel(made, made) + mean_kernel(real, real) - 2 * mean_kernel(made, real)
    sets = [np.array(column) for each in (made, real) for column in zip(*each, strict=True)]
    found = kernel_distance(*sets, seed=0)
    assert found["value"] == pytest.approx(1000 * expected)
    assert found["low"] < found["value"] < found["high"]


@pytest.fixture(scope="module")
def realism(panorama_folder):
    return Realism(panorama_folder, seed=0)


def test_inception_matches_the_original(realism):
    y, x, channel = np.mgrid[:299, :299, :3]
    picture = (0.5 + 0.5 * np.sin(x * (channel + 1) / 23 + np.cos(y / 17) * 3)).astype(np.float32)
    features = np.asarray(_features(realism.params, picture[None]))
    # Sums of 128 features at a time, from timm 1.0.27's forward pass on 2 × picture − 1.
    expected = [
        [35.055, 35.128, 38.409, 36.401, 33.243, 33.638, 31.244, 37.917],
        [35.797, 35.676, 37.89, 31.251, 33.188, 33.536, 39.984, 51.279],
    ]
    np.testing.assert_allclose(features.reshape(2, 8, 128).sum(axis=2), expected, rtol=1e-4)


def test_maps_like_the_references_score_better_than_flat_ones(realism):
    flat = realism.features(np.ones((256, 512, 3), np.float32))
    rows = [
        {
            "protocol": "ours",
            "location": f"new_{seed}",
            "environment": "outdoor",
            "features": {
                "alike": realism.features(90 * synthetic_panorama(256, seed)),
                "flat": flat,
            },
        }
        for seed in (10, 11, 12)
    ]
    group = realism.summarize(rows, seed=0)["groups"]["outdoor"]
    assert group["references"] == 3
    for key in ("fid", "kid"):
        assert group["methods"]["alike"][key]["value"] < group["methods"]["flat"][key]["value"]
