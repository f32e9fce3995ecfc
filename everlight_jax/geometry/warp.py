"""Photo to panorama and back (§3.1).

A photo's array may have any shape: it always spans the camera's whole frame, so that one fixed
square can carry photos of every aspect through one compiled program.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.backend import computed_once, on_cpu
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import apply_separable, resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.geometry.sphere import directions, normalize, solid_angles

# In pixels: how far the moving averages that are sums of shifts reach. Wider ones take matrices,
# which cost an accelerator little.
_CPU_REACHES, _REACHES = (3, 10), (3,)
_TILE_ROWS = 16  # The tiles of `photo_to_panorama_by_tiles`, from pole to pole.


def photo_to_panorama(
    photo: Float[Array, "h w C"], camera: Camera, height: int, supersample: int = 2
) -> Float[Array, "H W C"]:
    """The photo averaged onto each texel, with zero for whatever lies outside the frame.

    A premultiplied alpha channel therefore comes out as each texel's coverage.
    """
    photo = _band_limited(photo, camera, height * supersample)
    return resize_map(_look_up(photo, camera, directions(height * supersample)), height)


def photo_to_panorama_by_tiles(
    photo: Float[Array, "h w C"], camera: Camera, height: int, supersample: int = 2
) -> Float[Array, "H W C"]:
    """The same map, from only the tiles that the frame reaches, which are few.

    That suits one photo on a CPU. It has no reverse-mode gradient.
    """
    if height % _TILE_ROWS:
        return photo_to_panorama(photo, camera, height, supersample)
    photo = _band_limited(photo, camera, height * supersample)
    size, reached = height // _TILE_ROWS, _reached_tiles(camera)
    rows, columns = jnp.nonzero(reached, size=reached.size)
    areas = solid_angles(height * supersample).reshape(height, supersample, 1, 1)
    shares = (areas / solid_angles(height)[:, None]).reshape(_TILE_ROWS, size, supersample, 1, 1)

    def draw(index: Array, panorama: Array) -> Array:
        row, column = rows[index], columns[index]
        rays = directions(height * supersample, (row, column, size * supersample))
        samples = computed_once(_look_up(photo, camera, rays))
        cells = samples.reshape(size, supersample, size, supersample, -1)
        weights = jnp.asarray(shares)[row]
        tile = sum(
            cells[:, i, :, j] * weights[:, i] for i, j in np.ndindex(supersample, supersample)
        )
        return jax.lax.dynamic_update_slice(panorama, tile, (row * size, column * size, 0))

    empty = jnp.zeros((height, 2 * height, photo.shape[-1]), photo.dtype)
    return jax.lax.fori_loop(0, reached.sum(), draw, empty)


def panorama_to_photo(
    envmap: Float[Array, "H W C"], camera: Camera, rows: int, columns: int
) -> Float[Array, "rows columns C"]:
    """What the camera sees of a map, with about one sample a texel in a view 90° across."""
    factor = max(1, round(envmap.shape[1] / 4 / min(rows, columns)))
    samples = sample_map(envmap, camera.rays(rows * factor, columns * factor))
    return samples.reshape(rows, factor, columns, factor, -1).mean(axis=(1, 3))


def _band_limited(photo: Array, camera: Camera, height: int) -> Array:
    frame_width, frame_height = camera.frame_size()
    return _moving_average(photo, jnp.pi / height / frame_height, jnp.pi / height / frame_width)


def _look_up(photo: Array, camera: Camera, rays: Array) -> Array:
    u, v, inside = camera.project(rays)
    return jnp.where(inside[..., None], sample_image(photo, u, v), 0)


def _reached_tiles(camera: Camera) -> Array:
    """Those whose centre is no further than their corners outside any side of the frame."""
    (right, up, forward), (width, height) = camera.axes(), camera.frame_size()
    sides = ((right, width), (-right, width), (up, height), (-up, height))
    inwards = normalize(jnp.stack([extent / 2 * forward - axis for axis, extent in sides]))
    depth = jnp.sum(directions(_TILE_ROWS)[:, :, None] * inwards, axis=-1).min(axis=-1)
    return depth > -0.75 * jnp.pi / _TILE_ROWS


def _moving_average(photo: Array, down: Array, across: Array) -> Array:
    """Averages over these shares of the frame, so that samples that far apart miss nothing."""
    rows, columns, _ = photo.shape
    widths = down * rows, across * columns

    def by_matrices() -> Array:
        return apply_separable(photo, _box_matrix(rows, widths[0]), _box_matrix(columns, widths[1]))

    if max(rows, columns) <= 512:
        return by_matrices()
    # Matrices cost the cube of the size, and only a long lens needs so wide a window.
    reaches = _CPU_REACHES if on_cpu() else _REACHES
    by_shifts = [functools.partial(_box_shifts, photo, *widths, reach) for reach in reaches]
    too_narrow = jnp.sum(2 * np.array(reaches) + 1 < jnp.maximum(*widths))
    return jax.lax.switch(too_narrow, [*by_shifts, by_matrices])


def _box_matrix(size: int, width: Array) -> Float[Array, "size size"]:
    weights = _box(jnp.arange(size)[:, None] - jnp.arange(size)[None, :], width)
    return weights / weights.sum(axis=1, keepdims=True)


def _box_shifts(photo: Array, down: Array, across: Array, reach: int) -> Array:
    """Each row is taken as one run of numbers, which a CPU goes through fastest."""
    rows, columns, channels = photo.shape
    offsets = np.arange(-reach, reach + 1)
    margins = (reach, reach), (reach * channels, reach * channels)
    image = jnp.pad(photo.reshape(rows, -1), margins)
    for axis, size, step, width in ((0, rows, 1, down), (1, columns, channels, across)):
        sources = offsets[:, None] + jnp.arange(size * step) // step
        weights = _box(offsets[:, None], width) * ((sources >= 0) & (sources < size))
        image, weights = computed_once((image, weights / weights.sum(axis=0)))
        shifted = (
            jnp.expand_dims(weight, 1 - axis)
            * jax.lax.slice_in_dim(image, start * step, (start + size) * step, axis=axis)
            for start, weight in enumerate(weights)
        )
        image = functools.reduce(jnp.add, shifted)
    return image.reshape(photo.shape)


def _box(offset: ArrayLike, width: Array) -> Array:
    """How much of the pixel at `offset` lies in a window `width` pixels wide."""
    return jnp.clip(jnp.maximum(width, 1) / 2 + 0.5 - jnp.abs(offset), 0, 1)
