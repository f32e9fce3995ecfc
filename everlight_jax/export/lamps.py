"""Gaussian lights as the distant lamps that renderers have.

A lamp stands in for a narrow lobe only: a wide one also lights surfaces that face away from its
centre. So a wide light becomes a cluster of lamps with the same flux, centre and spread.
"""

import math
from typing import NamedTuple

import numpy as np

from everlight_jax.lights.colors import rgb_luminance
from everlight_jax.lights.gaussians import Lights

MAX_RINGS = 24
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Cluster(NamedTuple):
    """Equal lamps that together stand for one light."""

    centre: np.ndarray  # [3]
    directions: np.ndarray  # [N, 3], towards the lamps.
    irradiance: np.ndarray  # [3], from each lamp on a surface that faces it.
    diameter: float  # Of each lamp, in radians.


def clusters(lights: Lights, widest: float = math.inf, soft: bool = True) -> list[Cluster]:
    """One for each light that is on. `widest` is the bandwidth up to which one lamp will do.

    `soft` says whether the renderer's lamps have a size of their own.
    """
    found = []
    rows = zip(np.asarray(lights.direction), lights.listed(), lights.strengths(), strict=True)
    for direction, light, strength in rows:
        if strength == 0:
            continue
        centre = direction.astype(np.float64) / np.linalg.norm(direction)
        flux = np.array(light.color) * strength / rgb_luminance(light.color)
        if light.sigma <= widest:
            own, directions = light.sigma, centre[None]
        else:
            rings = min(math.ceil((light.sigma / widest) ** 2 / 3), MAX_RINGS)
            own = min(light.sigma / math.sqrt(rings + 1), widest) if soft else 0.0
            directions = _rings(centre, math.sqrt(light.sigma**2 - own**2), rings)
        irradiance = flux * _facing_share(own) / len(directions)
        found.append(Cluster(centre, directions, irradiance, min(4 * own, math.pi)))
    return found


def _facing_share(sigma: float) -> float:
    """The irradiance of a surface that faces a lobe, over the lobe's flux."""
    if sigma == 0:
        return 1.0
    return (1 + sigma**2 * math.expm1(-1 / sigma**2)) / -math.expm1(-2 / sigma**2)


def _rings(centre: np.ndarray, sigma: float, count: int) -> np.ndarray:
    """Rings of three directions, each at the mean cosine of an equal share of the lobe's flux."""
    shares = (np.arange(count * 256) + 0.5) / (count * 256)
    cosines = 1 + sigma**2 * np.log1p(shares * math.expm1(-2 / sigma**2))
    cosine = np.repeat(cosines.reshape(count, -1).mean(axis=1), 3)[:, None]
    turn = ((np.arange(count)[:, None] * _GOLDEN_ANGLE + np.arange(3) * 2 * np.pi) / 3).reshape(
        -1, 1
    )
    across, along = np.linalg.svd(centre[None])[2][1:]
    return cosine * centre + np.sqrt(1 - cosine**2) * (np.cos(turn) * across + np.sin(turn) * along)
