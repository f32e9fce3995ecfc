"""How radiance enters and leaves the networks.

Networks work relative to the photo's mean brightness, so that exposure is never learned.
`alpha` is a trailing axis of one: how much of each pixel was observed.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backend import computed_once
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import luminance

# A pixel with a channel above this share of white is clipped: its radiance may be far higher.
CLIPPED = 0.985

_KNEE = 0.2  # The encoding is linear below this share of the photo's level, and logarithmic above.
_RANGE = 2.2  # The span of logarithms that makes one unit.


def encode_radiance(relative: Array) -> Array:
    """Black is −1, the photo's level about −0.2, and sixteen times that level 1."""
    return jnp.log1p(relative / _KNEE) / _RANGE - 1


def decode_radiance(encoded: Array, lowest: float = -1.0) -> Array:
    """A `lowest` below −1 lets slightly negative radiance through, which encodes back the same."""
    return _KNEE * jnp.expm1(_RANGE * (jnp.clip(encoded, lowest, 4) + 1))


def split_alpha(image: Float[Array, "*b 4"]) -> tuple[Float[Array, "*b 3"], Float[Array, "*b 1"]]:
    """The plain colour of a premultiplied image, black where nothing was observed, and alpha."""
    alpha = image[..., 3:]
    return image[..., :3] / jnp.maximum(alpha, 1e-6), alpha


def photo_level(color: Float[Array, "h w 3"], alpha: Float[Array, "h w 1"]) -> Float[Array, ""]:
    """The mean luminance of what was observed, kept above zero for a black photo."""
    total = jnp.sum(computed_once(luminance(color) * alpha[..., 0]))
    return jnp.maximum(total / jnp.maximum(alpha.sum(), 1e-6), 1e-5)


def white_point(color: Float[Array, "h w 3"], alpha: Float[Array, "h w 1"]) -> Float[Array, ""]:
    """One for a photo; for a brighter linear plate, where a camera would have clipped it."""
    return jnp.maximum(1, jnp.minimum(jnp.max(color * alpha), 4 * photo_level(color, alpha)))


class EncodedView(NamedTuple):
    image: Float[Array, "H W 3"]  # Encoded radiance, times the coverage.
    clipped: Float[Array, "H W 1"]  # The coverage where the photo is clipped, and elsewhere zero.
    coverage: Float[Array, "H W 1"]
    level: Float[Array, ""]  # The radiance that the encoding counts as one.


def encode_view(view: Float[Array, "h w 4"], height: int) -> EncodedView:
    """X, the warped photo, as the paper's networks read it in training and in inference alike."""
    color, coverage = split_alpha(resize_map(view, height))
    white = white_point(color, coverage)
    color = jnp.minimum(color, white)
    level = photo_level(color, coverage)
    clipped = color.max(axis=-1, keepdims=True) > CLIPPED * white
    return EncodedView(
        encode_radiance(color / level) * coverage, clipped * coverage, coverage, level
    )
