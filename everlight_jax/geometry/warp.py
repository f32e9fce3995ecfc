"""Photo to panorama and back (§3.1).

A photo's array may have any shape: it always spans the camera's whole frame, so that one fixed
square can carry photos of every aspect through one compiled program.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import apply_separable, resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.geometry.sphere import directions

_REACH = 3  # In pixels: how far a moving average may reach before it is done by matrices.


def photo_to_panorama(
    photo: Float[Array, "h w C"], camera: Camera, height: int, supersample: int = 2
) -> Float[Array, "H W C"]:
    """The photo averaged onto each texel, with zero for whatever lies outside the frame.

    A premultiplied alpha channel therefore comes out as each texel's coverage.
    """
    spacing = jnp.pi / (height * supersample)
    frame_width, frame_height = camera.frame_size()
    photo = _moving_average(photo, spacing / frame_height, spacing / frame_width)
    u, v, inside = camera.project(directions(height * supersample))
    samples = sample_image(photo, u, v)
    return resize_map(jnp.where(inside[..., None], samples, 0), height)


def panorama_to_photo(
    envmap: Float[Array, "H W C"], camera: Camera, rows: int, columns: int
) -> Float[Array, "rows columns C"]:
    """What the camera sees of a map, with about one sample a texel in a view 90° across."""
    factor = max(1, round(envmap.shape[1] / 4 / min(rows, columns)))
    samples = sample_map(envmap, camera.rays(rows * factor, columns * factor))
    return samples.reshape(rows, factor, columns, factor, -1).mean(axis=(1, 3))


def _moving_average(photo: Array, down: Array, across: Array) -> Array:
    """Averages over these shares of the frame, so that samples that far apart miss nothing."""
    rows, columns, _ = photo.shape
    widths = down * rows, across * columns

    def by_matrices() -> Array:
        return apply_separable(photo, _box_matrix(rows, widths[0]), _box_matrix(columns, widths[1]))

    def by_shifts() -> Array:
        return _box_shifts(_box_shifts(photo, widths[0], 0), widths[1], 1)

    if max(rows, columns) <= 512:
        return by_matrices()
    # Matrices cost the cube of the size, and only a long lens needs so wide a window.
    return jax.lax.cond(jnp.maximum(*widths) <= 2 * _REACH + 1, by_shifts, by_matrices)


def _box_matrix(size: int, width: Array) -> Float[Array, "size size"]:
    weights = _box(jnp.arange(size)[:, None] - jnp.arange(size)[None, :], width)
    return weights / weights.sum(axis=1, keepdims=True)


def _box_shifts(image: Array, width: Array, axis: int) -> Array:
    def total(values: Array) -> Array:
        padded = jnp.pad(values, [(_REACH, _REACH) if i == axis else (0, 0) for i in range(3)])
        shifted = (
            _box(start - _REACH, width)
            * jax.lax.slice_in_dim(padded, start, start + values.shape[axis], axis=axis)
            for start in range(2 * _REACH + 1)
        )
        return functools.reduce(jnp.add, shifted)

    return total(image) / total(
        jnp.ones([n if i == axis else 1 for i, n in enumerate(image.shape)])
    )


def _box(offset: Array | int, width: Array) -> Array:
    """How much of the pixel at `offset` lies in a window `width` pixels wide."""
    return jnp.clip(jnp.maximum(width, 1) / 2 + 0.5 - jnp.abs(offset), 0, 1)
