"""Boxes and ellipsoids, ray-traced into a view under the panorama's own light.

Panoramas are shot in open space, while photos have things in them. Props fill that gap and give
endless examples of how shading and shadows point to the light. The camera is at the origin, one
unit above a level ground. Arrays over P props have that axis first and pixels last.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from everlight_jax.data.draws import Draws
from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.lights.gaussians import Lights

COUNT = 8
SHADOWED_LIGHTS = 3  # The brightest. The rest only shade.
FAR = 1e3

# Three arrays of coordinates, which XLA fuses into one kernel where a last axis of three would not.
Vector = tuple[Array, Array, Array]


class Props(NamedTuple):
    centre: Vector  # Each `[P, 1]`, like the other fields.
    radii: Vector
    heading: Array
    is_box: Array
    is_there: Array

    def local(self, vector: Vector) -> Vector:
        """A displacement in the frame where each prop is the unit sphere or cube."""
        x, y, z = _turned(vector, self.heading)
        return x / self.radii[0], y / self.radii[1], z / self.radii[2]

    def meet(self, origin: Vector, direction: Vector) -> tuple[Array, Array]:
        """The distance to each prop, and the length of the chord, which is negative for a miss."""
        start = self.local(_plus(origin, self.centre, -1))
        step = self.local(direction)
        square = _dot(step, step)
        middle = -_dot(start, step) / square
        nearest = _plus(start, step, middle)
        inside = 1 - _dot(nearest, nearest)
        half = inside * jax.lax.rsqrt(jnp.abs(inside) * square + 1e-9)

        enter, leave = -FAR, FAR
        for position, speed in zip(start, step, strict=True):
            inverse = 1 / jnp.where(jnp.abs(speed) < 1e-6, 1e-6, speed)
            enter = jnp.maximum(enter, -position * inverse - jnp.abs(inverse))
            leave = jnp.minimum(leave, -position * inverse + jnp.abs(inverse))
        enter = jnp.where(self.is_box, enter, middle - jnp.abs(half))
        chord = jnp.where(self.is_box, leave - enter, 2 * half)
        is_ahead = enter + jnp.maximum(chord, 0) > 0
        return jnp.maximum(enter, 0), jnp.where(self.is_there & is_ahead, chord, -FAR)


class Staging(NamedTuple):
    is_crowded: Bool[Array, ""]
    is_close_up: Bool[Array, ""]  # One prop is the subject, and stands on a table.


def add_props(
    backdrop: Float[Array, "h w 3"],
    camera: Camera,
    residual: Float[Array, "H W 3"],
    lights: Lights,
    paint: Float[Array, "P Q 3"],
    staging: Staging,
    draws: Draws,
) -> Float[Array, "h w 3"]:
    """The view's radiance with props in it, and their shadows on the backdrop's ground.

    Surfaces take their patterns from `paint`, a picture of logarithms around zero.
    """
    props, reach = _scatter(camera, draws, staging)
    rays = _vector(camera.rays(*backdrop.shape[:2]).reshape(-1, 3))
    origin = _vector(jnp.zeros(3))
    distances, chords = props.meet(origin, rays)
    distances = jnp.where(chords > 0, distances, FAR)
    to_ground = -1 / jnp.minimum(rays[1], -1 / FAR)
    index, is_prop = jnp.argmin(distances, axis=0), distances.min(axis=0) < to_ground * 0.999
    point = _plus(origin, rays, jnp.minimum(distances.min(axis=0), to_ground))

    hit = jax.tree.map(lambda field: field[index, 0], props)
    local = hit.local(_plus(point, hit.centre, -1))
    normal = _unit(_normal(hit, local))
    normal = _vector(jnp.where(is_prop[:, None], jnp.stack(normal, -1), jnp.array([0.0, 1, 0])))
    point = _plus(point, normal, 0.002)

    sky = sample_map(cosine_blur(resize_map(residual, 8), 1), jnp.stack(normal, axis=-1))
    unshadowed, lit, highlight = sky, sky * _openness(props, point, normal)[:, None], 0.0
    lights = jax.tree.map(lambda field: field[: 2 * SHADOWED_LIGHTS], lights)
    gloss = draws.log_uniform(8, 200, COUNT)[index]
    for slot in range(len(lights)):
        towards, sigma = _vector(lights.direction[slot]), lights.sigma[slot]
        facing = jnp.maximum(_dot(normal, towards), 0)[:, None] * lights.flux[slot] / jnp.pi
        unshadowed += facing
        if slot == 0:
            facing *= _dappling(point, towards, sigma, reach, draws)[:, None]
        if slot < SHADOWED_LIGHTS:
            distance, chord = props.meet(point, towards)
            softness = 2 * sigma * distance + 0.002
            facing *= jnp.min(jax.nn.sigmoid(-chord / softness), axis=0)[:, None]
            power = 1 / (1 / gloss + sigma**2)
            halfway = jnp.maximum(_dot(normal, _unit(_plus(towards, rays, -1))), 0)
            highlight += facing * ((power + 8) / 8 * halfway**power)[:, None]
        lit += facing

    # The table is one more surface, after the props.
    x, y, z = (jnp.where(is_prop, a, b / reach) for a, b in zip(local, point, strict=True))
    albedo = _albedo(jnp.where(is_prop, index, COUNT), (x, y, z), paint, staging.is_close_up, draws)
    shine = (0.04 * draws.chance(0.4, COUNT))[index, None] * is_prop[:, None]
    has_table = staging.is_close_up & draws.chance(0.7)
    table_ends = -props.centre[2][0, 0] + reach * draws.log_uniform(0.5, 8)
    is_table = has_table & (rays[1] < 0) & (-point[2] < table_ends)
    ground = backdrop.reshape(-1, 3) * jnp.where(rays[1][:, None] < 0, lit / (unshadowed + 1e-9), 1)
    seen = jnp.where((is_prop | is_table)[:, None], albedo * lit + shine * highlight, ground)
    return seen.reshape(backdrop.shape)


def _scatter(camera: Camera, draws: Draws, staging: Staging) -> tuple[Props, Array]:
    """Props in and around the view, and half the width of the frame where they stand."""
    shape, fov = (COUNT, 1), jnp.radians(camera.fov_deg)
    lowest = camera.pitch_deg - jnp.degrees(jnp.arctan(camera.frame_size()[1] / 2))
    nearest = 1 / jnp.tan(jnp.radians(jnp.clip(-lowest, 18, 48)))
    distance = nearest * draws.log_uniform(1.15, 4.0, *shape)
    azimuth = fov * draws.uniform(-0.62, 0.62, *shape)
    far = distance * jnp.sin(azimuth), distance * jnp.cos(azimuth)
    far_size = distance * fov * draws.log_uniform(0.035, 0.15, *shape)

    # A close-up's props gather where the camera's axis meets the ground, the first in the middle.
    dip = jnp.radians(jnp.clip(5 - camera.pitch_deg, 8, 85))
    reach = jnp.tan(fov / 2) / jnp.sin(dip)
    is_subject = (jnp.arange(COUNT) == 0)[:, None]
    offsets = reach * jnp.where(is_subject, 0.25, 1.0) * draws.uniform(-1, 1, 2, *shape)
    near = offsets[0], 1 / jnp.tan(dip) + offsets[1]
    near_size = reach * draws.log_uniform(0.08, 0.25, *shape) * jnp.where(is_subject, 2.6, 1.0)

    right, ahead, size = jnp.where(
        staging.is_close_up, jnp.stack([*near, near_size]), jnp.stack([*far, far_size])
    )
    width, height, depth = size * draws.log_uniform(0.45, 1.7, 3, *shape)
    height *= jnp.where(draws.chance(0.35, *shape), 2.2, 1.0)
    height = jnp.where(staging.is_close_up, jnp.minimum(height, 0.15 + 0.25 * ahead), height)
    is_there = draws.chance(jnp.where(staging.is_crowded, 0.85, 0.4), *shape)
    is_there |= is_subject & staging.is_close_up & draws.chance(0.85)
    heading, is_box = draws.uniform(0, jnp.pi, *shape), draws.chance(0.5, *shape)
    props = Props((right, height - 1, -ahead), (width, height, depth), heading, is_box, is_there)
    return props, jnp.where(staging.is_close_up, reach, nearest)


def _dappling(point: Vector, towards: Vector, sigma: Array, reach: Array, draws: Draws) -> Array:
    """The share of the main light that gets past leaves or blinds out of view, if there are any."""
    x, _, z = _plus(point, towards, -(point[1] + 1) / jnp.maximum(towards[1], 0.1))
    waves = draws.normal(2, 7, 1) * draws.log_uniform(1.5, 14) / reach
    pattern = jnp.sin(waves[0] * x + waves[1] * z + draws.uniform(0, 7, 7, 1)).sum(axis=0)
    passing = jax.nn.sigmoid((pattern + draws.uniform(-0.5, 2)) / (0.1 + 20 * sigma))
    return jnp.where(draws.chance(0.25), passing, 1)


def _normal(hit: Props, local: Vector) -> Vector:
    largest = jnp.max(jnp.abs(jnp.stack(local)), axis=0)
    x, y, z = (
        jnp.where(hit.is_box & (jnp.abs(value) < largest), 0, value) / radius
        for value, radius in zip(local, hit.radii, strict=True)
    )
    return _turned((x, y, z), -hit.heading)


def _openness(props: Props, point: Vector, normal: Vector) -> Array:
    """The share of ambient light that arrives, with each prop taken for a sphere."""
    offset = _plus(props.centre, point, -1)
    area = (props.radii[0] * props.radii[1] * props.radii[2]) ** (2 / 3) * (1 + 0.6 * props.is_box)
    cover = jnp.maximum(_dot(_unit(offset), normal), 0) * area / (_dot(offset, offset) + 1e-6)
    return jnp.prod(1 - 0.8 * jnp.minimum(cover, 1) * props.is_there, axis=0)


def _albedo(index: Array, place: Vector, paint: Array, is_vivid: Array, draws: Draws) -> Array:
    """Patterned and coloured, so that paint is mistaken neither for shading nor for light."""
    count = COUNT + 1
    saturation = draws.uniform(0, jnp.where(is_vivid, 1.25, 0.7), count, 1) ** 2
    hue = jnp.exp(saturation * (draws.normal(count, 3) + jnp.array([0.5, 0.0, -0.6])))
    color = draws.log_uniform(0.1, 0.9, count, 1) * hue / hue.max(axis=-1, keepdims=True)
    scale, start = draws.log_uniform(0.03, 0.3, count)[index], draws.uniform(0, 2, count, 2)[index]
    x, y, z = place
    u, v = start[:, 0] + scale * (x + 0.6 * z), start[:, 1] + 2 * scale * (0.8 * z - y)
    pattern = sample_image(paint, u, jnp.abs(v % 2 - 1), wrap=True)
    contrast = draws.uniform(0, 1, count)[index, None]
    return jnp.minimum(color[index] * jnp.exp(contrast * pattern), 0.9)


def _vector(array: Array) -> Vector:
    return array[..., 0], array[..., 1], array[..., 2]


def _plus(a: Vector, b: Vector, times: Array | float) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


def _dot(a: Vector, b: Vector) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(a: Vector) -> Vector:
    scale = jax.lax.rsqrt(_dot(a, a) + 1e-12)
    return a[0] * scale, a[1] * scale, a[2] * scale


def _turned(a: Vector, angle: Array) -> Vector:
    cosine, sine = jnp.cos(angle), jnp.sin(angle)
    return cosine * a[0] + sine * a[2], a[1], cosine * a[2] - sine * a[0]
