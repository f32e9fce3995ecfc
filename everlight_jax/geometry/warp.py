"""Photo to panorama and back (§3.1).

A photo's array may have any shape: it always spans the camera's whole frame, so that one fixed
square can carry photos of every aspect through one compiled program.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import apply_separable, resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.geometry.sphere import directions


def photo_to_panorama(
    photo: Float[Array, "h w C"], camera: Camera, height: int, supersample: int = 2
) -> Float[Array, "H W C"]:
    """The photo averaged onto each texel, with zero for whatever lies outside the frame.

    A premultiplied alpha channel therefore comes out as each texel's coverage.
    """
    spacing = jnp.pi / (height * supersample)
    frame_width, frame_height = camera.frame_size()
    rows = _box_filter(photo.shape[0], spacing / frame_height)
    columns = _box_filter(photo.shape[1], spacing / frame_width)
    u, v, inside = camera.project(directions(height * supersample))
    samples = sample_image(apply_separable(photo, rows, columns), u, v)
    return resize_map(jnp.where(inside[..., None], samples, 0), height)


def panorama_to_photo(
    envmap: Float[Array, "H W C"], camera: Camera, rows: int, columns: int
) -> Float[Array, "rows columns C"]:
    """What the camera sees of a map, with about one sample a texel in a view 90° across."""
    factor = max(1, round(envmap.shape[1] / 4 / min(rows, columns)))
    samples = sample_map(envmap, camera.rays(rows * factor, columns * factor))
    return samples.reshape(rows, factor, columns, factor, -1).mean(axis=(1, 3))


def _box_filter(size: int, share: Array) -> Float[Array, "size size"]:
    """A moving average over `share` of the pixels, so that samples that far apart miss nothing."""
    distance = jnp.abs(jnp.arange(size)[:, None] - jnp.arange(size)[None, :])
    weights = jnp.clip(jnp.maximum(share * size, 1) / 2 + 0.5 - distance, 0, 1)
    return weights / weights.sum(axis=1, keepdims=True)
