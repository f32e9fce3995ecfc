"""Small trained networks that read the frozen backbone's tokens."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import GRID, PATCH
from everlight_jax.geometry.camera import Camera
from everlight_jax.models.features import Features
from everlight_jax.models.layers import activation_type, average_pool, join_channels

FOV_RANGE = (20.0, 120.0)  # Degrees; the camera head's estimates stay within it.


class TokenReader(nn.Module):
    """Mixes the tokens of some backbone layers with each patch's colour and place."""

    layers: tuple[int, ...]
    width: int
    blocks: int
    dropout: float

    @nn.compact
    def __call__(
        self, features: Features, place: Float[Array, "B 256 P"], train: bool
    ) -> Float[Array, "B 256 width"]:
        dtype = activation_type() if train else jnp.float32
        tokens = jnp.concatenate([features.patches(layer) for layer in self.layers], axis=-1)
        # Whole channels go, since dropping single values would average out over the patches.
        drop = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not train)
        colors = average_pool(features.planes, PATCH).reshape(*place.shape[:2], -1)
        local = nn.gelu(nn.Dense(self.width)(3 * join_channels(place, colors)))
        x = nn.Dense(self.width, dtype=dtype)(drop(tokens.astype(dtype)))
        x += nn.Dense(self.width, dtype=dtype)(local)
        for _ in range(self.blocks):
            attention = nn.MultiHeadDotProductAttention(self.width // 32, dtype=dtype)
            x += drop(attention(nn.LayerNorm(dtype=dtype)(x)))
            hidden = nn.gelu(nn.Dense(2 * self.width, dtype=dtype)(nn.LayerNorm(dtype=dtype)(x)))
            x += nn.Dense(self.width, dtype=dtype)(drop(hidden))
        return nn.LayerNorm()(x)


class TokenPool(nn.Module):
    """The mean token, and a mean weighted towards the telling patches."""

    @nn.compact
    def __call__(self, x: Float[Array, "B 256 C"]) -> Float[Array, "B 2*C"]:
        weights = jax.nn.softmax(nn.Dense(1, kernel_init=nn.initializers.zeros)(x), axis=1)
        return jnp.concatenate([x.mean(axis=1), jnp.sum(x * weights, axis=1)], axis=-1)


class CameraHead(nn.Module):
    """Not in the paper, which takes the camera as known."""

    layers: tuple[int, ...]
    width: int
    dropout: float

    @nn.compact
    def __call__(
        self, features: Features, aspect: Float[Array, " B"], train: bool = False
    ) -> tuple[Camera, Float[Array, "B 256 3"]]:
        """The camera, and each patch's `perspective_field`, which only training uses."""
        rays = jax.vmap(lambda shape: Camera(60.0, aspect=shape).rays(GRID, GRID))(aspect)
        place = join_channels(
            2 * rays[..., :2].reshape(len(aspect), -1, 2), jnp.log(aspect)[:, None, None]
        )
        x = TokenReader(self.layers, self.width, 3, self.dropout)(features, place, train)
        hidden = nn.gelu(nn.Dense(self.width)(TokenPool()(x)))
        fov, pitch, roll = nn.Dense(3, kernel_init=nn.initializers.zeros)(hidden).T
        narrowest, widest = FOV_RANGE
        fov = narrowest + (widest - narrowest) * nn.sigmoid(fov)
        camera = Camera(fov, jnp.clip(20 * pitch, -89, 89), 8 * roll, aspect, jnp.zeros_like(fov))
        return camera, nn.Dense(3, kernel_init=nn.initializers.zeros)(x)


def perspective_field(camera: Camera) -> Float[Array, "256 3"]:
    """At each patch, the ray's height and the way that upright things point in the picture."""
    axes, rays = camera.axes(), camera.rays(GRID, GRID).reshape(-1, 3)
    local, up = rays @ axes.T, axes[:, 1]
    upright = up[:2] - up[2] * local[:, :2] / local[:, 2:]
    upright /= jnp.linalg.norm(upright, axis=-1, keepdims=True) + 1e-3
    return jnp.concatenate([rays[:, 1:2], upright - jnp.array([0.0, 1.0])], axis=-1)
