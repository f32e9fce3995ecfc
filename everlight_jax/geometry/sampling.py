"""Bilinear look-ups in photos and maps."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.sphere import angles_from_direction


def sample_image(
    image: Float[Array, "h w C"], u: Array, v: Array, wrap: bool = False
) -> Float[Array, "*b C"]:
    """Reads `image` at u (rightwards) and v (downwards) in [0, 1]; `wrap` joins left and right."""
    height, width, channels = image.shape
    x, y = u * width - 0.5, v * height - 0.5
    left, top = jnp.floor(x), jnp.floor(y)
    across, down = (x - left)[..., None], (y - top)[..., None]
    texels = image.reshape(-1, channels)

    def texel(row: Array, column: Array) -> Array:
        row, column = row.astype(jnp.int32), column.astype(jnp.int32)
        column = column % width if wrap else jnp.clip(column, 0, width - 1)
        return jnp.take(texels, jnp.clip(row, 0, height - 1) * width + column, axis=0, mode="clip")

    upper = texel(top, left) * (1 - across) + texel(top, left + 1) * across
    lower = texel(top + 1, left) * (1 - across) + texel(top + 1, left + 1) * across
    return upper * (1 - down) + lower * down


def sample_map(
    envmap: Float[Array, "H W C"], direction: Float[Array, "*b 3"]
) -> Float[Array, "*b C"]:
    azimuth, elevation = angles_from_direction(direction)
    return sample_image(envmap, azimuth / 360 + 0.5, 0.5 - elevation / 180, wrap=True)
