"""The colour of a light, from linear RGB or from a temperature."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.geometry.sphere import luminance
from everlight_jax.lights.tracing import array_module, is_traced, number

KELVIN_RANGE = (1000, 15000)
_RGB_FROM_XYZ = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)


def rgb_luminance(color: Any) -> float:
    """`luminance` for one colour, as a float."""
    return number(luminance(array_module(color).asarray(color, float)))


def hue(color: Sequence[float] | None = None, kelvin: float | None = None) -> np.ndarray:
    """Linear RGB of luminance one, from exactly one of the two."""
    if (color is None) == (kelvin is None):
        raise UsageError("give either a color or a temperature in kelvin")
    rgb = array_module(color).asarray(color, float) if kelvin is None else _black_body(kelvin)
    if rgb.shape != (3,) or not (is_traced(rgb) or (rgb.min() >= 0 and 0 < rgb.max() < np.inf)):
        raise UsageError(f"color is {color}; give red, green and blue from 0 up, not all zero")
    return rgb / rgb_luminance(rgb)


def _black_body(kelvin: float) -> np.ndarray:
    """Krystek's (1985) rational fit to the Planckian locus in CIE 1960 UCS, clipped to Rec.709."""
    lowest, highest = KELVIN_RANGE
    if not is_traced(kelvin) and not lowest <= kelvin <= highest:
        raise UsageError(f"the temperature is {kelvin:g} K; give one from {lowest} to {highest}")
    xp = array_module(kelvin)

    def quadratic(*coefficients: float) -> Any:
        return xp.polyval(xp.array(coefficients[::-1]), kelvin * 1.0)

    u = quadratic(0.860117757, 1.54118254e-4, 1.28641212e-7)
    u /= quadratic(1, 8.42420235e-4, 7.08145163e-7)
    v = quadratic(0.317398726, 4.22806245e-5, 4.20481691e-8)
    v /= quadratic(1, -2.89741816e-5, 1.61456053e-7)
    xyz = xp.array([3 * u, 2 * v, 4 - u - 10 * v])
    return xp.maximum((xyz * _RGB_FROM_XYZ).sum(axis=1), 0)
