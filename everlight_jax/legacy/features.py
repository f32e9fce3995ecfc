"""What the predictor is shown of a photo."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import DEPTH, PHOTO_SIZE, Dinov2
from everlight_jax.geometry.resize import gaussian_blur
from everlight_jax.geometry.srgb import srgb_from_linear
from everlight_jax.models.encoding import (
    CLIPPED,
    encode_radiance,
    photo_level,
    split_alpha,
    white_point,
)

# In pixels. Training crops are soft, and sharpness would otherwise pass for a wide lens.
_SOFTNESS = 0.6
# A photo whose level is below this share of white is brightened for the backbone.
_DARK = 0.1


class Features(NamedTuple):
    planes: Float[Array, "B 224 224 5"]  # Encoded colour and clipping, times alpha; then alpha.
    level: Float[Array, " B"]  # The radiance that the encoding counts as one.
    tokens: Float[Array, "12 B 257 384"] | None  # The backbone's, if there is one.

    def scene(self) -> Float[Array, "B F"]:
        """What kind of place the photo shows: the mean of the last block's tokens."""
        if self.tokens is None:
            return jnp.zeros((len(self.level), 1))
        return self.patches(DEPTH).mean(axis=1)

    def patches(self, layer: int) -> Float[Array, "B 256 384"]:
        """The patch tokens after a block, from 1 to 12, each with mean 0 and variance 1."""
        assert self.tokens is not None
        return jax.nn.standardize(self.tokens[layer - 1, :, 1:].astype(jnp.float32))

    def whole(self, layer: int) -> Float[Array, "B 384"]:
        """The class token, likewise."""
        assert self.tokens is not None
        return jax.nn.standardize(self.tokens[layer - 1, :, 0].astype(jnp.float32))


def photo_features(photos: Float[Array, "B S S 4"], backbone: dict[str, Any] | None) -> Features:
    """`photos` are linear, with premultiplied alpha."""
    planes, level, srgb = jax.vmap(_standardize)(photos)
    if backbone is None:
        return Features(planes, level, None)
    tokens: Any = Dinov2().apply({"params": backbone}, srgb)
    return Features(planes, level, tokens)


def _standardize(photo: Array) -> tuple[Array, Array, Array]:
    photo = jax.image.resize(photo, (PHOTO_SIZE, PHOTO_SIZE, 4), "linear")
    color, alpha = split_alpha(photo)
    white = white_point(color, alpha)
    color = jnp.minimum(color, white)
    level = photo_level(color, alpha)
    clipped = color.max(axis=-1, keepdims=True) > CLIPPED * white
    planes = jnp.concatenate([encode_radiance(color / level), clipped, jnp.ones_like(alpha)], -1)
    filled = color * alpha + level * (1 - alpha)
    srgb = srgb_from_linear(gaussian_blur(filled, _SOFTNESS) / jnp.minimum(white, level / _DARK))
    return planes * alpha, level, srgb
