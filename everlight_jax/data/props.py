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
from everlight_jax.geometry.sampling import sample_map
from everlight_jax.geometry.sphere import luminance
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


def add_props(
    backdrop: Float[Array, "h w 3"],
    camera: Camera,
    residual: Float[Array, "H W 3"],
    lights: Lights,
    draws: Draws,
    is_crowded: Bool[Array, ""],
) -> Float[Array, "h w 3"]:
    """The view's radiance with props in it, and their shadows on the backdrop's ground."""
    props = _scatter(camera, draws, is_crowded)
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
    point = _plus(point, normal, 0.01)

    sky = sample_map(cosine_blur(resize_map(residual, 8), 1), jnp.stack(normal, axis=-1))
    unshadowed, lit, highlight = sky, sky * _openness(props, point, normal)[:, None], 0.0
    lights = jax.tree.map(lambda field: field[: 2 * SHADOWED_LIGHTS], lights)
    gloss = draws.log_uniform(8, 200, COUNT)[index]
    for slot in range(len(lights)):
        towards, sigma = _vector(lights.direction[slot]), lights.sigma[slot]
        facing = jnp.maximum(_dot(normal, towards), 0)[:, None] * lights.flux[slot] / jnp.pi
        unshadowed += facing
        if slot < SHADOWED_LIGHTS:
            distance, chord = props.meet(point, towards)
            softness = 2 * sigma * distance + 0.004
            facing *= jnp.min(jax.nn.sigmoid(-chord / softness), axis=0)[:, None]
            power = 1 / (1 / gloss + sigma**2)
            halfway = jnp.maximum(_dot(normal, _unit(_plus(towards, rays, -1))), 0)
            highlight += facing * ((power + 8) / 8 * halfway**power)[:, None]
        lit += facing

    shine = (0.04 * draws.chance(0.4, COUNT))[index, None]
    surface = _albedo(index, local, draws) * lit + shine * highlight
    ground = backdrop.reshape(-1, 3) * jnp.where(rays[1][:, None] < 0, lit / (unshadowed + 1e-9), 1)
    return jnp.where(is_prop[:, None], surface, ground).reshape(backdrop.shape)


def _scatter(camera: Camera, draws: Draws, is_crowded: Array) -> Props:
    """Props stand in and around the view, from furniture's size to a building's."""
    shape = (COUNT, 1)
    azimuth = jnp.radians(camera.fov_deg) * draws.uniform(-0.62, 0.62, *shape)
    lowest = camera.pitch_deg - jnp.degrees(jnp.arctan(camera.frame_size()[1] / 2))
    nearest = 1 / jnp.tan(jnp.radians(jnp.clip(-lowest, 18, 48)))
    distance = nearest * draws.log_uniform(1.15, 4.0, *shape)
    size = distance * jnp.radians(camera.fov_deg) * draws.log_uniform(0.035, 0.15, *shape)
    width, height, depth = size * draws.log_uniform(0.45, 1.7, 3, *shape)
    height *= jnp.where(draws.chance(0.35, *shape), 2.2, 1.0)
    centre = distance * jnp.sin(azimuth), height - 1, -distance * jnp.cos(azimuth)
    is_there = draws.chance(jnp.where(is_crowded, 0.85, 0.4), *shape)
    heading, is_box = draws.uniform(0, jnp.pi, *shape), draws.chance(0.6, *shape)
    return Props(centre, (width, height, depth), heading, is_box, is_there)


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


def _albedo(index: Array, local: Vector, draws: Draws) -> Array:
    """Mostly dull colours, with bands and blotches so that paint is not mistaken for shading."""
    hue = jnp.exp(draws.uniform(0, 0.6, COUNT, 1) ** 1.5 * draws.normal(COUNT, 3))
    hue *= jnp.array([1.1, 1.0, 0.85])
    color = draws.log_uniform(0.08, 0.8, COUNT, 1) * hue / luminance(hue)[:, None]
    waves = draws.log_uniform(2, 25, COUNT, 3)[index]
    x, y, z = (jnp.sin(waves[:, axis] * local[axis]) for axis in range(3))
    pattern = jnp.tanh(3 * (y + (x + z) * draws.uniform(0, 1, COUNT)[index]))
    contrast = draws.uniform(0, 0.7, COUNT) ** 2
    return jnp.minimum(color[index] * jnp.exp(contrast[index] * pattern)[:, None], 0.9)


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
