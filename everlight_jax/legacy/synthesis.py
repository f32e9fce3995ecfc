"""The mapper with a scene code, and the synthesis network that emits blocks of texels."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from everlight_jax.models.layers import (
    Dense,
    ModulatedConv,
    ToImage,
    leaky_relu,
    unpack_pixels,
    upsample,
)


class Mapper(nn.Module):
    """M, from the latent z (and the scene code, if any) to w."""

    layers: int
    features: int

    @nn.compact
    def __call__(self, latent: Array, scene: Array | None = None) -> Array:
        x = latent * jax.lax.rsqrt(jnp.mean(latent**2, axis=-1, keepdims=True) + 1e-8)
        if scene is not None:
            x = jnp.concatenate([x, scene], axis=-1)
        for layer in range(self.layers):
            x = leaky_relu(Dense(self.features, rate=0.01, name=f"dense_{layer}")(x))
        return x


class Synthesis(nn.Module):
    """G. Its finest level emits `patch`×`patch` texels at each position.

    `noise` is `[B, H, W, 2]` at that level; coarser levels take a corner of it.
    """

    channels: tuple[int, ...]
    patch: int = 1

    @nn.compact
    def __call__(self, code: Array, style: Array, skips: list[Array], noise: Array) -> Array:
        lowest = skips[-1]
        x = Dense(lowest[0].size, name="start")(code.astype(lowest.dtype))
        x = leaky_relu(x).reshape(lowest.shape)
        image = jnp.zeros(())
        for level, features in reversed(list(enumerate(self.channels))):
            if level < len(self.channels) - 1:
                x = ModulatedConv(features, up=True, name=f"up_{level}")(x, style, noise[..., 0])
                image = upsample(image)
            x = ModulatedConv(features, name=f"conv_{level}")(
                x + skips[level], style, noise[..., 1]
            )
            patch = 1 if level else self.patch
            for _ in range(patch.bit_length() - 1):
                image = upsample(image)
            head = ToImage(3 * patch**2, name=f"image_{level}")
            image = image + unpack_pixels(head(x, style), patch)
        return image
