"""Radiance as a screen shows it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, UInt8

from everlight_jax.geometry.srgb import srgb_from_linear

MIDDLE_GREY = 0.18
# Radiance up to here is shown as it is; above, it approaches white without reaching it.
KNEE = 0.6
_LEVELS = 1 << 14


def tone_map(radiance: ArrayLike) -> UInt8[Array, "..."]:
    """sRGB with a soft shoulder, so that a bright sky keeps some detail."""
    excess = jnp.maximum(jnp.asarray(radiance) - KNEE, 0) / (1 - KNEE)
    shown = jnp.minimum(radiance, KNEE) + (1 - KNEE) * (1 - 1 / (1 + excess))
    return jnp.round(255 * srgb_from_linear(shown)).astype(jnp.uint8)


def srgb_bytes(linear: Float[np.ndarray, "..."]) -> UInt8[np.ndarray, "..."]:
    """Clipped sRGB, on the host and by table: pictures of any shape cost no compilation."""
    return _srgb_table()[(np.clip(linear, 0, 1) * (_LEVELS - 1) + 0.5).astype(np.uint16)]


@functools.cache
def _srgb_table() -> np.ndarray:
    encoded = jax.jit(srgb_from_linear)(np.linspace(0, 1, _LEVELS))
    return np.round(255 * np.asarray(encoded)).astype(np.uint8)
