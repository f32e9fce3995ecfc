"""The light predictor's loss (§4.4): logarithms compared after cosine blurs."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import flux

BLUR_HEIGHT = 64  # Maps are shrunk to this, at equal flux, before they are blurred.
DARKEST = 0.01  # Of the photo's level. Differences below it matter little.
COLOR_WEIGHT = 3.0  # Errors of colour are small beside those of brightness, and as visible.


def blurred_error(
    predicted: Float[Array, "B H W 3"], true: Float[Array, "B H W 3"], exponents: tuple[float, ...]
) -> Array:
    """The mean of `log_error` over cosine blurs of these exponents.

    Gardner et al. (2017) sharpen one blur as training goes on. Here all count from the start, so
    that the loss means the same at every step.
    """
    maps = resize_map(jnp.stack([predicted, true]), min(true.shape[1], BLUR_HEIGHT))

    def error(exponent: float) -> Array:
        height = min(true.shape[1], 8 if exponent <= 1 else 16 if exponent <= 20 else 32)
        blurred = cosine_blur(maps, exponent, height)
        return log_error(blurred[0], blurred[1])

    return jnp.stack([error(exponent) for exponent in exponents]).mean()


def log_error(predicted: Float[Array, "B H W 3"], true: Float[Array, "B H W 3"]) -> Array:
    """L1 of log brightness and log colour over the sphere, for maps relative to the photo."""
    difference = jnp.log(predicted + DARKEST) - jnp.log(true + DARKEST)
    brightness = difference.mean(axis=-1, keepdims=True)
    error = jnp.abs(brightness) + COLOR_WEIGHT * jnp.abs(difference - brightness)
    return flux(error).mean() / (4 * jnp.pi)
