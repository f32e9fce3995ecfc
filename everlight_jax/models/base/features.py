"""What the predictor is shown of a photo, the same in training and in inference.

Nothing here is trained, so training computes it once for each view and keeps it on disk. The frame
is cut into G × G patches, and each patch into 2 × 2 cells. Features do not depend on the photo's
exposure: a darker copy changes `level` alone.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from everlight_jax.backbones.dinov2 import PATCH, Dinov2, convert_dinov2
from everlight_jax.geometry.resize import gaussian_blur
from everlight_jax.geometry.sphere import luminance
from everlight_jax.geometry.srgb import srgb_from_linear
from everlight_jax.models.encoding import photo_level, split_alpha

CELL = PATCH // 2
TOKEN_STEPS = 24  # Tokens are rounded to this many steps a unit, to fit a byte.


class Features(NamedTuple):
    # After each block that is read: the class token, then the mean token of each quadrant.
    summary: Float[Array, "*b blocks 5 C"]
    tokens: Int[Array, "*b G G C"]
    # Logarithms of mean colour (3), brightest and darkest pixel; contrast; then the shares that
    # are clipped, on a plateau and observed.
    cells: Float[Array, "*b 2*G 2*G 9"]
    level: Float[Array, " *b"]  # The mean luminance, to which all radiance is relative.

    def scene(self) -> Float[Array, "*b F"]:
        """What kind of place the photo shows: the last block's class token and mean token."""
        last = self.summary[..., -1, :, :].astype(jnp.float32)
        return jnp.concatenate([last[..., 0, :], last[..., 1:, :].mean(axis=-2)], axis=-1)


CLIPPED_SHARE, PLATEAU_SHARE, OBSERVED_SHARE = 6, 7, 8


class Exposed(NamedTuple):
    """A photo at the backbone's size, cut off at its white."""

    color: Float[Array, "S S 3"]
    alpha: Float[Array, "S S 1"]
    white: Float[Array, ""]


@dataclasses.dataclass(frozen=True)
class Extractor:
    width: int = 768
    blocks: tuple[int, ...] = (6, 7, 8, 9, 10)  # Counted from 1. Those of the summary,
    token_block: int = 8  # and the one whose patches are kept.
    grid: int = 14
    softness: float = 0.6  # In pixels. Crops of panoramas are soft, and photos are made so too.
    headroom: float = 20.0  # White is the brightest pixel, or this many geometric means.
    clipped: float = 0.97  # Of white, and for a plateau, of the brightest pixel nearby.

    @property
    def size(self) -> int:
        return self.grid * PATCH

    @property
    def depth(self) -> int:
        return max(*self.blocks, self.token_block)

    def convert(self, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return convert_dinov2(tensors, self.depth, self.grid, jnp.bfloat16)

    def shrink(self, photo: Float[Array, "h w 4"]) -> Float[Array, "S S 4"]:
        return jax.image.resize(photo, (self.size, self.size, 4), "linear")

    def expose(self, photo: Float[Array, "h w 4"]) -> Exposed:
        """`photo` is linear, with premultiplied alpha."""
        color, alpha = split_alpha(self.shrink(photo))
        ceiling = self.headroom * geometric_mean(color, alpha)
        white = jnp.maximum(jnp.minimum(jnp.max(color * alpha), ceiling), 1e-5)
        return Exposed(jnp.clip(color, 0, white), alpha, white)

    def __call__(self, backbone: dict[str, Any], photos: Float[Array, "B h w 4"]) -> Features:
        srgb, cells, level = jax.vmap(self._pixels)(photos)
        states: Any = Dinov2(self.width, self.depth).apply({"params": backbone}, srgb)
        half, count = self.grid // 2, len(photos)

        def normed(block: int) -> Array:
            # A few channels are huge. Compressing them leaves the rest their resolution.
            return _soft_log(2 * jax.nn.standardize(states[block - 1]))

        def summarize(tokens: Array) -> Array:
            quadrants = tokens[:, 1:].reshape(count, 2, half, 2, half, -1).mean(axis=(2, 4))
            return jnp.concatenate([tokens[:, :1], quadrants.reshape(count, 4, -1)], axis=1)

        summary = jnp.stack([summarize(normed(block)) for block in self.blocks], axis=1)
        tokens = normed(self.token_block)[:, 1:].reshape(count, self.grid, self.grid, -1)
        tokens = jnp.round(TOKEN_STEPS * tokens).clip(-127, 127).astype(jnp.int8)
        return Features(summary.astype(jnp.float16), tokens, cells.astype(jnp.float16), level)

    def blank(self) -> Features:
        """A batch of one, to initialise a network with."""
        return Features(
            jnp.zeros((1, len(self.blocks), 5, self.width), jnp.float16),
            jnp.zeros((1, self.grid, self.grid, self.width), jnp.int8),
            jnp.zeros((1, 2 * self.grid, 2 * self.grid, 9), jnp.float16),
            jnp.ones(1),
        )

    def _pixels(self, photo: Array) -> tuple[Array, Array, Array]:
        color, alpha, white = self.expose(photo)
        level = photo_level(color, alpha)
        filled = color * alpha + level * (1 - alpha)
        soft = gaussian_blur(filled, self.softness)
        logs = by_cell(jnp.log(luminance(soft)[..., None] / level + 0.02))
        # Where a sensor clipped, all three channels stop at one value, whatever came after.
        top = by_cell(filled.max(axis=-1, keepdims=True)).max(axis=-1)
        nearby = jax.lax.reduce_window(top, 0.0, jax.lax.max, (7, 7, 1), (1, 1, 1), "SAME")
        is_flat = by_cell(filled.min(axis=-1, keepdims=True)) > self.clipped * nearby[..., None]
        is_clipped = color.max(axis=-1, keepdims=True) > self.clipped * white
        cells = [
            jnp.log(by_cell(filled).mean(axis=-1) / level + 0.02),
            *(logs.max(axis=-1), logs.min(axis=-1), logs.std(axis=-1)),
            *(by_cell(is_clipped * alpha).mean(axis=-1), is_flat.mean(axis=-1) * (nearby > level)),
            by_cell(alpha).mean(axis=-1),
        ]
        return srgb_from_linear(soft / white), jnp.concatenate(cells, axis=-1), level


def geometric_mean(color: Float[Array, "S S 3"], alpha: Float[Array, "S S 1"]) -> Array:
    brightness = jnp.maximum(luminance(color)[..., None], 0) + 0.02 * photo_level(color, alpha)
    return jnp.exp(jnp.sum(jnp.log(brightness) * alpha) / jnp.maximum(alpha.sum(), 1e-6))


def by_cell(image: Float[Array, "S S C"]) -> Float[Array, "n n C pixels"]:
    count = len(image) // CELL
    blocks = image.reshape(count, CELL, count, CELL, -1)
    return blocks.transpose(0, 2, 4, 1, 3).reshape(count, count, -1, CELL**2)


def _soft_log(x: Array) -> Array:
    """asinh, in a form that a CPU takes as vectors."""
    return jnp.sign(x) * jnp.log(jnp.abs(x) + jnp.sqrt(x**2 + 1))
