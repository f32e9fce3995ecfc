"""The equirectangular grid.

A map is `[..., H, 2H, C]`, with the horizon level and the photo's heading at the centre column.
Texel centres lie at u, v = (i + ½) / size. With φ = 2π(u − ½) and θ = πv,

    direction = (sinθ sinφ, cosθ, −sinθ cosφ):  +X right, +Y up, −Z ahead.

Azimuth is positive to the right and elevation upwards. Colour is linear Rec.709 RGB.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

# Accelerators multiply float32 matrices in fewer bits by default, which loses a sun's position.
EXACT = jax.lax.Precision.HIGHEST


def direction_from_angles(azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> Float[Array, "*b 3"]:
    azimuth, elevation = jnp.radians(azimuth_deg), jnp.radians(elevation_deg)
    level = jnp.cos(elevation)
    axes = level * jnp.sin(azimuth), jnp.sin(elevation), -level * jnp.cos(azimuth)
    return jnp.stack(jnp.broadcast_arrays(*axes), axis=-1)


def angles_from_direction(direction: Float[Array, "*b 3"]) -> tuple[Array, Array]:
    """Azimuth and elevation in degrees. The direction may have any length."""
    x, y, z = direction[..., 0], direction[..., 1], direction[..., 2]
    return jnp.degrees(jnp.arctan2(x, -z)), jnp.degrees(jnp.arctan2(y, jnp.hypot(x, z)))


def directions(height: int, tile: tuple[Array, Array, int] | None = None) -> Float[Array, "H W 3"]:
    """The direction through the centre of each texel.

    With `tile`, only those of one square: its row and column among such squares, and its size.
    """
    step, rows, columns = 180 / height, jnp.arange(height), jnp.arange(2 * height)
    if tile:
        rows, columns = (place * tile[2] + jnp.arange(tile[2]) for place in tile[:2])
    azimuth, elevation = (columns + 0.5) * step - 180, 90 - (rows + 0.5) * step
    # Behind the barriers, XLA neither spends seconds folding tables of directions into constants
    # nor takes the sines anew for every texel.
    azimuth, elevation = jax.lax.optimization_barrier((azimuth, elevation))
    tables = direction_from_angles(azimuth, 0.0), direction_from_angles(0.0, elevation)
    around, down = jax.lax.optimization_barrier(tables)
    level, up = -down[:, 2:], down[:, 1:2]
    return jnp.stack(jnp.broadcast_arrays(level * around[:, 0], up, level * around[:, 2]), axis=-1)


def harmonics(height: int) -> Float[Array, "H W 16"]:
    """The real spherical harmonics of degrees 0 to 3, in order of degree and not normalised."""
    x, y, z = jnp.moveaxis(directions(height), -1, 0)
    terms = [jnp.ones_like(x), x, y, z, x * y, y * z, z * x, x * x - z * z, y * y - 1 / 3]
    terms += [x * (x * x - 3 * z * z), z * (3 * x * x - z * z), x * y * z, y * (x * x - z * z)]
    terms += [x * (5 * y * y - 1), z * (5 * y * y - 1), y * (5 * y * y - 3)]
    return jnp.stack(terms, axis=-1)


def harmonic_coefficients(envmap: Float[Array, "H W C"]) -> Float[Array, "9 C"]:
    """Radiance projected on the orthonormal real spherical harmonics of degrees 0 to 2.

    Their order is 1, y, z, x, xy, yz, 3z² − 1, xz, x² − y², each with a positive factor.
    """
    x, y, z = jnp.moveaxis(directions(len(envmap)), -1, 0)
    terms = [jnp.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y]
    factors = np.sqrt(np.array([1, 3, 3, 3, 15, 15, 5 / 4, 15, 15 / 4], np.float32) / (4 * np.pi))
    weighted = envmap * solid_angles(len(envmap))
    return jnp.einsum("khw,hwc->kc", jnp.stack(terms), weighted, precision=EXACT) * factors[:, None]


def solid_angles(height: int) -> Float[np.ndarray, "H 1 1"]:
    """The solid angle of one texel in each row, shaped to multiply a map."""
    edges = np.cos(np.linspace(0, np.pi, height + 1))
    return (-np.diff(edges) * np.pi / height).astype(np.float32)[:, None, None]


def flux(envmap: Float[Array, "*b H W C"]) -> Float[Array, "*b C"]:
    """Radiance integrated over the sphere."""
    return jnp.sum(envmap * solid_angles(envmap.shape[-3]), axis=(-3, -2))


def luminance(rgb: Float[Array, "*b 3"]) -> Float[Array, " *b"]:
    return 0.2126 * rgb[..., 0] + 0.7152 * rgb[..., 1] + 0.0722 * rgb[..., 2]


def normalize(vector: Float[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    """The unit vector. Zero stays zero, with a finite gradient."""
    return vector * jax.lax.rsqrt(jnp.maximum(jnp.sum(vector**2, axis=-1, keepdims=True), 1e-24))


def angle_between(a: Float[Array, "*b 3"], b: Float[Array, "*b 3"]) -> Float[Array, " *b"]:
    """In degrees, and accurate for small angles too."""
    sine = jnp.linalg.norm(jnp.cross(a, b), axis=-1)
    return jnp.degrees(jnp.arctan2(sine, jnp.sum(a * b, axis=-1)))
