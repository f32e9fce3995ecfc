"""Carrying the photo a few degrees past its border, so that it meets the guide with no step."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backend import computed_once
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.geometry.sphere import directions, normalize
from everlight_jax.models.encoding import split_alpha


@dataclasses.dataclass(frozen=True)
class Border:
    height: int  # Of the map of the reflection.
    reach_deg: float  # The reflection fades out over this angle,
    reach_share: float  # or this share of a narrow frame.
    brightest: float  # Its limit, over the ambient light's maximum.


class Reflection(NamedTuple):
    color: Float[Array, "H W 3"]  # The photo, mirrored in the sides of its frame.
    weight: Float[Array, "H W 1"]  # 1 at the border.
    distance_deg: Float[Array, "H W 1"]  # From the frame.
    outside: Float[Array, "H W 1"]  # One less the photo's coverage.


def reflect(view: Float[Array, "H W 4"], camera: Camera, border: Border) -> Reflection:
    """The frame is the box around what was observed, which leaves out letterbox bars."""
    view = computed_once(resize_map(view, min(len(view), border.height)))
    size, grid = len(view) // 2, directions(len(view))
    photo = computed_once(sample_map(view, camera.rays(size, size)))
    places, is_seen = (jnp.arange(size) + 0.5) / size, photo[..., 3] > 0.5
    (left, right), (top, bottom) = (
        (places.min(where=seen, initial=0.5), places.max(where=seen, initial=0.5))
        for seen in (is_seen.any(axis=0), is_seen.any(axis=1))
    )
    u, v, _ = camera.project(grid)
    u, v = (2 * jnp.clip(x, low, high) - x for x, low, high in ((u, left, right), (v, top, bottom)))
    color, alpha = split_alpha(sample_image(photo, u.clip(left, right), v.clip(top, bottom)))

    (across, up, forward), (width, height) = camera.axes(), camera.frame_size()
    sides = (across, (right - 0.5) * width), (-across, (0.5 - left) * width)
    sides += (up, (0.5 - top) * height), (-up, (bottom - 0.5) * height)
    outwards = computed_once(normalize(jnp.stack([axis - edge * forward for axis, edge in sides])))
    beyond = (jnp.maximum(sum(n[i] * grid[..., i] for i in range(3)), 0) for n in outwards)
    # Near the frame a sine is its angle, and far from it the angle does not matter.
    distance = jnp.degrees(jnp.sqrt(sum(each**2 for each in beyond)))[..., None]
    distance = jnp.where(jnp.sum(grid * forward, -1, keepdims=True) > 0, distance, 90.0)
    reach = border.reach_share * jnp.degrees(jnp.minimum(width, height))
    weight = smoothstep(1 - distance / jnp.minimum(border.reach_deg, reach))
    weight *= jnp.minimum(2.5 * alpha, 1)
    return Reflection(color, weight, distance, jnp.maximum(1 - view[..., 3:], 0))


def smoothstep(x: Array) -> Array:
    x = jnp.clip(x, 0, 1)
    return x**2 * (3 - 2 * x)
