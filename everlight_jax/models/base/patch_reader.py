"""What the predictor reads patch by patch: the camera, and the lights that are in view."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.models.base.features import (
    CLIPPED_SHARE,
    PLATEAU_SHARE,
    TOKEN_STEPS,
    Features,
)
from everlight_jax.models.layers import join_channels, pack_pixels, unpack_pixels

FOV_RANGE = (6.0, 130.0)  # Degrees; estimates stay within it.
_zeros = nn.initializers.zeros


class Reading(NamedTuple):
    camera: Camera
    perspective: Float[Array, "*b G G 3"]  # Each patch's `perspective_field`, which trains it.
    sun_cells: Float[Array, "*b n n"]  # Logits that the sun is in a cell, against 0 for none.
    clipped_off: Float[Array, "*b n n"]  # The logarithm of what a clipped pixel lost above white.
    votes: Float[Array, "*b 3"]  # Log RGB of the light, from the patches that tell it best.


class PatchReader(nn.Module):
    width: int
    blocks: int
    dropout: float

    @nn.compact
    def __call__(self, features: Features, aspect: Float[Array, " B"], train: bool) -> Reading:
        cells, grid = features.cells.astype(jnp.float32), features.tokens.shape[1]
        # Whole channels go, since dropping single values would average out over the patches.
        drop = nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)
        across = jnp.broadcast_to(jnp.linspace(-1, 1, grid), (len(cells), grid, grid))
        down = across.swapaxes(1, 2) / aspect[:, None, None]
        place = jnp.stack([across, down, across**2, across * down, down**2], axis=-1)
        x = nn.Dense(self.width)(drop(features.tokens.astype(jnp.float32)) / TOKEN_STEPS)
        votes = self._votes(x, cells)
        x += nn.Dense(self.width)(join_channels(pack_pixels(cells, 2) / 2, 2 * place))
        for _ in range(self.blocks):
            normed = nn.LayerNorm()(x)
            # Its row, its column and the whole frame are what a patch needs for perspective.
            context = (normed.mean(axis=axis, keepdims=True) for axis in (1, 2, (1, 2)))
            hidden = sum(nn.Dense(2 * self.width)(each) for each in (normed, *context))
            x += nn.Dense(self.width)(nn.gelu(jnp.asarray(hidden)))
        x = nn.LayerNorm()(x)
        perspective = nn.Dense(3, kernel_init=_zeros)(x)
        camera = self._camera(join_channels(x, 4 * perspective), place, aspect)
        return Reading(camera, perspective, *self._lights(x, cells), votes)

    def _camera(self, x: Array, place: Array, aspect: Array) -> Camera:
        weights = jax.nn.softmax(nn.Dense(1, kernel_init=_zeros)(x), axis=(1, 2))
        moments = jnp.einsum("bhwc,bhwp->bcp", x * weights, join_channels(place, jnp.ones(1)))
        summary = join_channels(moments.reshape(len(x), -1), 3 * jnp.log(aspect)[:, None])
        hidden = nn.gelu(nn.Dense(2 * self.width)(summary))
        fov, pitch, roll = nn.Dense(3, kernel_init=_zeros)(join_channels(hidden, summary / 4)).T
        fov = jnp.clip(55 * jnp.exp(0.3 * fov), *FOV_RANGE)
        return Camera(fov, jnp.clip(15 * pitch, -89, 89), 5 * roll, aspect, jnp.zeros_like(fov))

    def _lights(self, x: Array, cells: Array) -> tuple[Array, Array]:
        """A sun is in the middle of its glare, which blurs of the clipped region show."""
        size = cells.shape[1]
        marks = cells[..., [0, CLIPPED_SHARE, PLATEAU_SHARE]] * jnp.array([0.5, 2, 2])
        apart = jnp.arange(size)[:, None] - jnp.arange(size)
        kernels = jax.nn.softmax(-0.5 * (apart / jnp.array([1.0, 2.0, 4.0])[:, None, None]) ** 2)
        blurs = jnp.einsum("syh,sxw,bhwc->byxsc", kernels, kernels, marks)
        local = join_channels(cells[..., 2:], blurs.reshape(*cells.shape[:3], -1))
        hidden = nn.gelu(nn.Dense(16)(local) + unpack_pixels(nn.Dense(64)(x), 2))
        sun, lost = jnp.moveaxis(nn.Dense(2, kernel_init=_zeros)(hidden), -1, 0)
        is_saturated = cells[..., CLIPPED_SHARE] + cells[..., PLATEAU_SHARE] > 0
        return jnp.where(is_saturated, 4 * sun - 8, -30), jnp.clip(2 * lost + 1, -6, 8)

    def _votes(self, x: Array, cells: Array) -> Array:
        """Each patch's colour less the paint that it seems to have, weighted by trust (FC4)."""
        color = pack_pixels(cells[..., :3], 2).reshape(*x.shape[:3], 4, 3).mean(axis=3)
        tint = color - color.mean(axis=-1, keepdims=True)
        seen = join_channels(x, 2 * color, 4 * tint, 4 * jnp.abs(tint))
        output = nn.Dense(5, kernel_init=_zeros)(nn.gelu(nn.Dense(self.width // 2)(seen)))
        trust = jax.nn.softmax(output[..., :2], axis=(1, 2))
        lit = color + log_color(output[..., 2:])
        brightness = lit.mean(axis=-1, keepdims=True)
        return jnp.sum(trust[..., :1] * brightness + trust[..., 1:] * (lit - brightness), (1, 2))


def log_color(x: Float[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    """Log RGB from brightness and two small differences, as colour varies far less."""
    brightness, warmth, tint = x[..., 0], 0.25 * x[..., 1], 0.08 * x[..., 2]
    return jnp.stack([brightness + warmth, brightness + tint, brightness - 1.4 * warmth], axis=-1)


def perspective_field(camera: Camera, grid: int) -> Float[Array, "G G 3"]:
    """At each patch, the ray's height and the way that upright things point in the picture."""
    axes, rays = camera.axes(), camera.rays(grid, grid)
    local, up = rays @ axes.T, axes[:, 1]
    upright = up[:2] - up[2] * local[..., :2] / local[..., 2:]
    upright /= jnp.linalg.norm(upright, axis=-1, keepdims=True) + 1e-3
    return jnp.concatenate([rays[..., 1:2], upright - jnp.array([0.0, 1.0])], axis=-1)
