"""Changing a map's size or heading."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.backend import computed_once
from everlight_jax.geometry.sphere import EXACT, solid_angles


def resize_map(envmap: Float[Array, "*b H W C"], height: int) -> Float[Array, "*b h w C"]:
    """Averages by solid angle, so that flux is kept and a one-texel sun survives."""
    *batch, source, _, channels = envmap.shape
    if source == height:
        return jnp.asarray(envmap)
    if source % height == 0:
        factor = source // height
        weighted = jnp.asarray(envmap) * solid_angles(source)
        if factor == 2:  # Four slices fuse with what made them, and a reduction does not.
            cells = weighted.reshape(*batch, height, 2, 2 * height, 2, channels)
            rows = cells[..., 0, :, :, :] + cells[..., 1, :, :, :]
            return (rows[..., 0, :] + rows[..., 1, :]) / solid_angles(height)
        rows = weighted.reshape(*batch, height, factor, 2 * source, channels).sum(-3)
        blocks = rows.reshape(*batch, height, 2 * height, factor, channels).sum(-2)
        return blocks / solid_angles(height)
    rows = _overlaps(*(-np.cos(np.linspace(0, np.pi, n + 1)) for n in (source, height)))
    columns = _overlaps(*(np.linspace(0, 1, 2 * n + 1) for n in (source, height)))
    return apply_separable(envmap, rows, columns)


def upsample_map(envmap: Float[Array, "*b H W C"], height: int) -> Float[Array, "*b h w C"]:
    """Interpolates bilinearly across the seam: for smooth maps, where `resize_map` shows blocks."""
    for axis, size, wraps in ((-2, 2 * height, True), (-3, height, False)):
        source = envmap.shape[axis]
        position = (np.arange(size) + 0.5) * source / size - 0.5
        below = np.floor(position).astype(np.int32)
        share = (position - below).astype(np.float32).reshape(-1, *[1] * (-axis - 1))
        envmap = computed_once(envmap)
        first, second = (
            jnp.take(envmap, index % source if wraps else index.clip(0), axis=axis, mode="clip")
            for index in (below, below + 1)
        )
        envmap = first * (1 - share) + second * share
    return envmap


def turn_map(envmap: Float[Array, "H W C"], yaw_deg: ArrayLike) -> Float[Array, "H W C"]:
    """Brings the azimuth `yaw_deg` to the centre column, keeping flux."""
    shift = jnp.asarray(yaw_deg) / 360 * envmap.shape[1]
    whole = jnp.floor(shift)
    turned = jnp.roll(envmap, -whole.astype(jnp.int32), axis=1)
    return turned * (1 - (shift - whole)) + jnp.roll(turned, -1, axis=1) * (shift - whole)


def apply_separable(image: Array, rows: ArrayLike, columns: ArrayLike) -> Array:
    """Filters `[..., H, W, C]` by one matrix down the rows and another along the columns."""
    image = jnp.einsum("yh,...hwc->...ywc", rows, image, precision=EXACT)
    return jnp.einsum("xw,...ywc->...yxc", columns, image, precision=EXACT)


def gaussian_blur(image: Float[Array, "*b h w C"], sigma: ArrayLike) -> Float[Array, "*b h w C"]:
    """Blurs a photo by `sigma` pixels, which may be a traced value."""

    def matrix(size: int) -> Array:
        distance = jnp.arange(size)[:, None] - jnp.arange(size)[None, :]
        weights = jnp.exp(-0.5 * (distance / jnp.maximum(sigma, 1e-2)) ** 2)
        return weights / weights.sum(axis=1, keepdims=True)

    return apply_separable(image, matrix(image.shape[-3]), matrix(image.shape[-2]))


def _overlaps(source_edges: np.ndarray, target_edges: np.ndarray) -> np.ndarray:
    """The share of each target interval that each source interval covers."""
    upper = np.minimum(target_edges[1:, None], source_edges[None, 1:])
    lower = np.maximum(target_edges[:-1, None], source_edges[None, :-1])
    return (np.maximum(upper - lower, 0) / np.diff(target_edges)[:, None]).astype(np.float32)


def map_at_height(envmap: Float[Array, "H W C"], height: int) -> Float[Array, "h w C"]:
    """Interpolated if it grows, and averaged if it shrinks."""
    return (upsample_map if height > len(envmap) else resize_map)(envmap, height)
