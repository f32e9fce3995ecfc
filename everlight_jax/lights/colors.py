"""The colour of a light, from linear RGB or from a temperature."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.geometry.sphere import luminance

KELVIN_RANGE = (1000, 15000)
_RGB_FROM_XYZ = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)


def rgb_luminance(color: Any) -> float:
    """`luminance` for one colour on the host."""
    rgb: Any = np.asarray(color, np.float64)
    return float(luminance(rgb))


def hue(color: Sequence[float] | None = None, kelvin: float | None = None) -> np.ndarray:
    """Linear RGB of luminance one, from exactly one of the two."""
    if (color is None) == (kelvin is None):
        raise UsageError("give either a color or a temperature in kelvin")
    rgb = np.asarray(color, np.float64) if kelvin is None else _black_body(kelvin)
    if rgb.shape != (3,) or not np.isfinite(rgb).all() or rgb.min() < 0 or rgb.max() == 0:
        raise UsageError(f"color is {color}; give red, green and blue from 0 up, not all zero")
    return rgb / rgb_luminance(rgb)


def _black_body(kelvin: float) -> np.ndarray:
    """Krystek's (1985) rational fit to the Planckian locus in CIE 1960 UCS, clipped to Rec.709."""
    lowest, highest = KELVIN_RANGE
    if not lowest <= kelvin <= highest:
        raise UsageError(f"the temperature is {kelvin:g} K; give one from {lowest} to {highest}")
    powers = np.array([1, kelvin, kelvin**2])
    u = powers @ [0.860117757, 1.54118254e-4, 1.28641212e-7]
    u /= powers @ [1, 8.42420235e-4, 7.08145163e-7]
    v = powers @ [0.317398726, 4.22806245e-5, 4.20481691e-8]
    v /= powers @ [1, -2.89741816e-5, 1.61456053e-7]
    return np.maximum(_RGB_FROM_XYZ @ [3 * u, 2 * v, 4 - u - 10 * v], 0)
