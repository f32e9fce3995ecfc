"""Rays and soft shadows among equal spheres that rest on the plane y = 0.

Points and directions have their three axes first, `[3, ...]`, as do colours. The processor then
works through long contiguous rows, which is several times faster than through triples.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from everlight_jax.render.sources import Sources


class Spheres(NamedTuple):
    centres: Float[np.ndarray, "n 3"]
    radius: float


def dot(a: Float[Array, "3 *b"] | np.ndarray, b: Float[Array, "3 *b"] | np.ndarray) -> Array:
    return jnp.asarray(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


def visibility(
    spheres: Spheres, point: Array, direction: Array, spread: ArrayLike, footprint: ArrayLike
) -> Array:
    """The share of a light that the spheres let through.

    `spread` is the light's standard deviation in radians and `footprint` the point's in scene
    units, which anti-aliases a shadow's edge.
    """
    visible = jnp.ones(())
    for centre in spheres.centres:
        along, squared_miss = _approach(centre, point, direction)
        # A smoothstep from −w to w has the standard deviation w / √5.
        sharpness = jax.lax.rsqrt(20 * ((spread * along) ** 2 + jnp.square(footprint)))
        step = jnp.clip(0.5 + (jnp.sqrt(squared_miss) - spheres.radius) * sharpness, 0, 1)
        visible *= jnp.where(along > 0, step * step * (3 - 2 * step), 1)
    return visible


def sharp_light(
    spheres: Spheres,
    sources: Sources,
    point: Float[Array, "3 *b"],
    footprint: ArrayLike,
    response: Callable[[Array, Array], Array],
) -> Float[Array, "3 *b"]:
    """Radiance due to the sharp lights. `response(direction, spread)` is BRDF × cosine."""

    def add(slot: Array, total: Array) -> Array:
        direction, spread = sources.direction[slot], sources.spread[slot]
        lit = response(direction, spread) * visibility(spheres, point, direction, spread, footprint)
        return total + sources.flux[slot].reshape(3, *[1] * lit.ndim) * lit

    return jax.lax.fori_loop(0, sources.count, add, jnp.zeros(point.shape))


def lambert(normal: Array, direction: Array) -> Array:
    """BRDF × cosine of a white diffuse surface."""
    return jnp.maximum(dot(normal, direction), 0) / jnp.pi


def trace(
    spheres: Spheres, origin: Array, direction: Array
) -> tuple[Float[Array, "*b"], Int[Array, "*b"]]:
    """The distance to the first hit, or infinity, and the sphere's index, or −1 for the plane."""
    distance = jnp.where(direction[1] < 0, -origin[1] / direction[1], jnp.inf)
    which = jnp.full(distance.shape, -1)
    for index, centre in enumerate(spheres.centres):
        along, squared_miss = _approach(centre, origin, direction)
        depth = spheres.radius**2 - squared_miss
        entry = along - jnp.sqrt(jnp.maximum(depth, 0))
        nearer = (along > 0) & (depth > 0) & (entry < distance)
        distance, which = jnp.where(nearer, entry, distance), jnp.where(nearer, index, which)
    return distance, which


def _approach(centre: np.ndarray, origin: Array, direction: Array) -> tuple[Array, Array]:
    """How far along a ray it comes nearest to `centre`, and the square of that gap."""
    x, y, z = (centre[axis] - origin[axis] for axis in range(3))
    along = x * direction[0] + y * direction[1] + z * direction[2]
    return along, jnp.maximum(x * x + y * y + z * z - along * along, 0)
