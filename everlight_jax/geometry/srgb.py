"""The sRGB transfer curve, for values in [0, 1]."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def srgb_from_linear(linear: ArrayLike) -> Array:
    linear = jnp.clip(linear, 0, 1)
    # A CPU takes powers one at a time, but logarithms and exponentials as vectors.
    curved = 1.055 * jnp.exp(jnp.log(jnp.maximum(linear, 0.0031308)) / 2.4) - 0.055
    return jnp.where(linear <= 0.0031308, 12.92 * linear, curved)


def linear_from_srgb(encoded: ArrayLike) -> Array:
    encoded = jnp.clip(encoded, 0, 1)
    return jnp.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
