"""What a method must beat, and the most that gaussian lights could achieve.

`mean_map.csv` is the mean of 136 HDR training panoramas. To make one from a folder:

    python -m everlight_jax.evaluation.baselines panoramas/train > mean_map.csv
"""

import functools
import sys
from collections import Counter
from collections.abc import Sequence
from importlib import resources

import jax
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.evaluation.crops import (
    Crop,
    cut_crop,
    find_panoramas,
    plan_shots,
    read_source,
    resize,
)
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.evaluation.scoring import Estimate
from everlight_jax.geometry.camera import Camera
from everlight_jax.io.panorama_folders import PanoramaEntry
from everlight_jax.lights.fit import fit_panorama
from everlight_jax.lights.gaussians import render_lights

MEAN_COLOUR, TINTED_MEAN, TRUE_FIT = "mean colour", "tinted mean map", "true map, fitted"
BASELINES = (MEAN_COLOUR, TINTED_MEAN, TRUE_FIT)
ROWS = 32
# The camera to assume without looking.
DEFAULT_CAMERA = Camera(fov_deg=60.0)


def baseline_estimates(crop: Crop, refitted: Array) -> dict[str, Estimate]:
    """`refitted` is `refit` of the crop's panorama."""
    flat = np.broadcast_to(_mean_colour(crop), (ROWS, 2 * ROWS, 3))
    return {
        MEAN_COLOUR: Estimate(flat, DEFAULT_CAMERA),
        TINTED_MEAN: Estimate(flat * _shipped_mean_map()[:, None], DEFAULT_CAMERA),
        TRUE_FIT: Estimate(crop.align(refitted)),
    }


@jax.jit
def refit(panorama: Float[Array, "H W 3"]) -> Float[Array, "H W 3"]:
    """The true residual plus the lights that our fit finds."""
    fit = fit_panorama(panorama)
    return fit.residual(panorama) + render_lights(fit.lights, len(panorama))


def mean_map(panoramas: Sequence[PanoramaEntry]) -> Float[np.ndarray, "32 3"]:
    """Radiance by elevation, as a multiple of a photo's mean colour. Locations weigh alike.

    The mean is geometric, or a few lamps would decide it. That loses the suns' flux, so it is
    scaled to give a floor the typical irradiance. Both steps make the baseline harder to beat.
    """
    profiles, weights = [], []
    at_location = Counter(entry.location for entry in panoramas)
    for entry in panoramas:
        source = read_source(entry)
        rows = np.mean(np.asarray(resize(source, ROWS)), axis=1)
        for shot in plan_shots(entry, [OURS], seed=0):
            crop = cut_crop(source, shot)
            profiles.append(np.maximum(rows * crop.exposure / _mean_colour(crop), 1e-6))
            weights.append(1 / at_location[entry.location])

    def geometric_mean(values: np.ndarray) -> np.ndarray:
        return np.exp(np.average(np.log(values), axis=0, weights=weights))

    upward = np.maximum(np.sin(2 * np.pi * (np.arange(ROWS) + 0.5) / ROWS), 0)  # cos θ sin θ
    shape = geometric_mean(np.array(profiles))
    return shape * geometric_mean(upward @ np.array(profiles)) / (upward @ shape)


def _mean_colour(crop: Crop) -> np.ndarray:
    return (
        np.einsum("hwc->c", crop.photo, dtype=np.float64).astype(np.float32)
        / crop.photo[..., 0].size
    )


@functools.cache
def _shipped_mean_map() -> np.ndarray:
    table = resources.files("everlight_jax.evaluation").joinpath("mean_map.csv").read_text("utf-8")
    return np.loadtxt(table.splitlines(), np.float32, delimiter=",")


if __name__ == "__main__":
    heading = "R, G and B over a photo's mean colour, in 32 rows from the zenith down."
    np.savetxt(sys.stdout, mean_map(find_panoramas(sys.argv[1])), "%.4f", ",", header=heading)
