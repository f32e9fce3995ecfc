"""Measures of one map's texture, on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from everlight_jax.evaluation.crops import resize
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import direction_from_angles, directions, luminance

# In texels: how far from the border the steps beside it are taken.
BESIDE = (4, 6, 8, 10)
# The horizon is ±22.5° of a map of 256 rows, cut into strips 11° wide.
ROWS, BAND, STRIP = 256, 64, 16
REPEAT_CORRELATION = 0.8
GLOW_DEG = 15.0


def stops(envmap: Any) -> np.ndarray:
    """Log radiance, softened near black, where ratios mean nothing."""
    return np.log2(np.asarray(envmap) + 0.05 * np.median(envmap) + 1e-20)


def in_view(camera: Camera, height: int) -> np.ndarray:
    return np.asarray(camera.project(directions(height))[2])


def border_steps(envmap: Any, inside: np.ndarray) -> tuple[float, float, float]:
    """The mean change over three texels across the frame's sides: at them, within and beyond."""
    offsets = np.array([0, *BESIDE, *np.negative(BESIDE)])
    logs, steps = stops(envmap), []
    for image, mask in ((logs, inside), (logs.swapaxes(0, 1), inside.T)):
        rows, columns = np.nonzero(mask[:, :-1] != mask[:, 1:])
        at = columns + np.where(mask[rows, columns], -1, 1) * offsets[:, None]
        before, after = (image[rows, np.clip(at + each, 0, mask.shape[1] - 1)] for each in (-1, 2))
        steps.append(np.abs(after - before).mean(axis=-1))
    means = np.concatenate(steps, axis=1).mean(axis=1) + 1e-6
    return means[0], means[1 : 1 + len(BESIDE)].mean(), means[1 + len(BESIDE) :].mean()


def repeated_share(envmap: Any) -> float:
    """The share of the horizon's strips whose detail recurs elsewhere, as it is or mirrored."""
    logs = stops(luminance(np.asarray(resize(envmap, ROWS))))
    detail = gaussian_filter(logs, 1, mode="wrap") - gaussian_filter(logs, 4, mode="wrap")
    band = detail[(ROWS - BAND) // 2 : (ROWS + BAND) // 2]
    strips = sliding_window_view(np.pad(band, ((0, 0), (0, STRIP - 1)), "wrap"), STRIP, axis=1)
    # Without each row's mean, or a level horizon would match itself all the way round.
    strips = (strips - strips.mean(axis=-1, keepdims=True)).swapaxes(0, 1)
    # The constant keeps strips with no visible detail from matching anything.
    strips = strips / np.sqrt(np.sum(strips**2 + 0.005**2, axis=(1, 2), keepdims=True))
    matches = np.maximum(
        *(
            np.tensordot(strips[::STRIP], each, ((1, 2), (1, 2)))
            for each in (strips, strips[..., ::-1])
        )
    )
    starts = np.arange(2 * ROWS)
    apart = np.abs((starts[::STRIP, None] - starts + ROWS) % (2 * ROWS) - ROWS)
    return float(np.mean(np.where(apart >= STRIP, matches, 0).max(axis=1) > REPEAT_CORRELATION))


def glows(residual: Any, azimuths_deg: Sequence[float], elevation_deg: float) -> np.ndarray:
    """Stops by which the map around each place exceeds the median place of that elevation."""
    small = resize(residual, min(len(residual), 64))
    everywhere = np.concatenate([azimuths_deg, np.arange(0.0, 360, 10)])
    places = np.asarray(direction_from_angles(everywhere, elevation_deg))
    grid = np.asarray(directions(len(small)))
    near = (grid @ places.T > np.cos(np.radians(GLOW_DEG))) * np.sqrt(1 - grid[..., 1:2] ** 2)
    means = np.einsum("hw,hwp->p", luminance(np.asarray(small)), near) / near.sum(axis=(0, 1))
    found, others = np.split(np.log2(means + 1e-20), [len(azimuths_deg)])
    return found - np.median(others)
