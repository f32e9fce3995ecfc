"""Small trained networks that read the frozen backbone's tokens."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import GRID, PATCH
from everlight_jax.geometry.camera import Camera
from everlight_jax.legacy.features import Features
from everlight_jax.models.layers import average_pool, join_channels

FOV_RANGE = (20.0, 120.0)  # Degrees; the camera head's estimates stay within it.


class TokenReader(nn.Module):
    """Mixes the tokens of some backbone layers with each patch's colour and place."""

    layers: tuple[int, ...]
    width: int
    blocks: int

    @nn.compact
    def __call__(
        self, features: Features, place: Float[Array, "B 256 P"]
    ) -> Float[Array, "B 256 width"]:
        tokens = jnp.concatenate([features.patches(layer) for layer in self.layers], axis=-1)
        colors = average_pool(features.planes, PATCH).reshape(*place.shape[:2], -1)
        local = nn.gelu(nn.Dense(self.width)(3 * join_channels(place, colors)))
        x = nn.Dense(self.width)(tokens)
        x += nn.Dense(self.width)(local)
        for _ in range(self.blocks):
            attention = nn.MultiHeadDotProductAttention(self.width // 32)
            x += attention(nn.LayerNorm()(x))
            hidden = nn.gelu(nn.Dense(2 * self.width)(nn.LayerNorm()(x)))
            x += nn.Dense(self.width)(hidden)
        return nn.LayerNorm()(x)


class TokenPool(nn.Module):
    """The mean token, and a mean weighted towards the telling patches."""

    @nn.compact
    def __call__(self, x: Float[Array, "B 256 C"]) -> Float[Array, "B 2*C"]:
        weights = jax.nn.softmax(nn.Dense(1, kernel_init=nn.initializers.zeros)(x), axis=1)
        return jnp.concatenate([x.mean(axis=1), jnp.sum(x * weights, axis=1)], axis=-1)


class CameraHead(nn.Module):
    layers: tuple[int, ...]
    width: int

    @nn.compact
    def __call__(self, features: Features, aspect: Float[Array, " B"]) -> Camera:
        rays = jax.vmap(lambda shape: Camera(60.0, aspect=shape).rays(GRID, GRID))(aspect)
        place = join_channels(
            2 * rays[..., :2].reshape(len(aspect), -1, 2), jnp.log(aspect)[:, None, None]
        )
        x = TokenReader(self.layers, self.width, 3)(features, place)
        hidden = nn.gelu(nn.Dense(self.width)(TokenPool()(x)))
        fov, pitch, roll = nn.Dense(3, kernel_init=nn.initializers.zeros)(hidden).T
        narrowest, widest = FOV_RANGE
        fov = narrowest + (widest - narrowest) * nn.sigmoid(fov)
        return Camera(fov, jnp.clip(20 * pitch, -89, 89), 8 * roll, aspect, jnp.zeros_like(fov))
