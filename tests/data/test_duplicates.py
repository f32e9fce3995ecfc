import numpy as np

from everlight_jax.data.duplicates import fingerprint, near_duplicates
from everlight_jax.data.records import half_log
from tests.data.folders import textured


def prints(panoramas):
    return np.stack([fingerprint(half_log(panorama)) for panorama in panoramas])


def test_copies_are_found_among_many_however_they_were_saved():
    originals = [textured(seed) for seed in range(300)]
    noise = np.random.default_rng(0).lognormal(0, 0.03, originals[0].shape)
    copies = [
        1000 * originals[0],
        np.roll(originals[1], 21, axis=1),
        originals[2][:, ::-1],
        textured(3, height=64),
        np.minimum(originals[4] * noise, np.percentile(originals[4], 97)) ** 0.8,
    ]
    assert near_duplicates(prints(originals + copies)) == [(n, 300 + n) for n in range(5)]


def test_plain_gradients_are_not_copies_of_each_other():
    sky = np.broadcast_to(np.linspace(2, 1, 32)[:, None, None], (32, 64, 3))
    assert near_duplicates(prints([sky, sky**2])) == []
    assert near_duplicates(prints([sky])) == []
