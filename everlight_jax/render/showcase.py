"""The preview's scene: a diffuse, a glossy and a mirror sphere on a grey floor.

The camera is orthographic and faces the photo's heading, so shadows fall as they do in the photo.
The scene is for looking at: it has one bounce, off the floor, and no score depends on it.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.backend import computed_once
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.geometry.sphere import directions, luminance, solid_angles
from everlight_jax.render import ball
from everlight_jax.render.shadows import Spheres, lambert, sharp_light, visibility
from everlight_jax.render.sources import CELL, CELL_ROWS, Sources, split_sources

ROWS, COLUMNS, BALL = 320, 1080, 176
PITCH_DEG = -30.0
CAMERA = Camera(fov_deg=0.0, pitch_deg=PITCH_DEG)
FLOOR_COLOR, DIFFUSE_COLOR, GLOSSY_COLOR, MIRROR_COLOR = 0.36, 0.7, 0.62, 0.75
GLOSSY_ALPHA = 0.16

_PIXEL = 2 / BALL  # The spheres' radius is one.
_CENTRE_ROW, _SPACING = 136, 300  # Where the spheres appear, in pixels.
SPHERES = Spheres(np.array([(i * _SPACING * _PIXEL, 1, 0) for i in (-1, 0, 1)], np.float32), 1.0)
# Soft shadows are computed on a grid of this many nodes, which spans ±_REACH in x and z.
_NODES, _REACH = 80, 7.0
_TILE = _SPACING * _PIXEL / 2


def render_showcase(envmap: Float[Array, "H W 3"]) -> tuple[Float[Array, "320 1080 3"], Array]:
    """The linear render, and the luminance of the floor where nothing shades it."""
    sources = split_sources(envmap, slots=8)
    soft_floor = _soft_floor(sources)
    x, z = _floor_lines()
    point = jnp.stack(jnp.broadcast_arrays(x[None, :], 0.0, z[:, None]))
    image = _stretch(soft_floor, z, x) + _sharp_floor(sources, point, _PIXEL / 2)
    image *= _tiles(x[None, :], z[:, None], _PIXEL)

    normal, coverage = ball.ball_surface(CAMERA, BALL)
    diffuse, glossy = _rough_spheres(sources, soft_floor, normal)
    mirror = _mirror(resize_map(envmap, 256), sources, soft_floor, normal)
    for index, sphere in enumerate((diffuse, glossy, mirror)):
        top, left = _CENTRE_ROW - BALL // 2, (COLUMNS - BALL) // 2 + (index - 1) * _SPACING
        window = np.s_[top : top + BALL, left : left + BALL]
        image = image.at[window].set(image[window] + (sphere - image[window]) * coverage[..., None])

    upward = jnp.maximum(directions(CELL_ROWS)[..., 1], 0)
    irradiance = jnp.sum(luminance(sources.cells) * upward)
    irradiance += jnp.sum(luminance(sources.flux) * sources.direction[:, 1])
    return computed_once(image), FLOOR_COLOR * irradiance / jnp.pi


def _floor_lines() -> tuple[np.ndarray, np.ndarray]:
    """The x of each column of pixels on the floor, and the z of each row."""
    sine, cosine = np.sin(np.radians(-PITCH_DEG)), np.cos(np.radians(PITCH_DEG))
    x = (np.arange(COLUMNS) + 0.5 - COLUMNS / 2) * _PIXEL
    return x, ((np.arange(ROWS) + 0.5 - _CENTRE_ROW) * _PIXEL - cosine) / sine


def _tiles(x: ArrayLike, z: ArrayLike, footprint: ArrayLike) -> Array:
    """A faint diagonal chequer, which gives the floor depth and sets the mirror off from it."""
    first, second = (
        jnp.clip((jnp.abs(line / _TILE % 2 - 1) - 0.5) * _TILE / footprint, -1, 1)
        for line in (jnp.add(x, z), jnp.subtract(x, z))
    )
    return computed_once(1 + 0.045 * first * second)[..., None]


def _soft_floor(sources: Sources) -> Float[Array, "z x 3"]:
    """The floor's radiance under the soft light, with the cells taken two by two."""
    rows = CELL_ROWS // 4
    cells = sources.cells[: 2 * rows].reshape(rows, 2, 4 * rows, 2, 3).sum(axis=(1, 3))
    direction = directions(2 * rows)[:rows].reshape(-1, 3).T
    line = ((np.arange(_NODES) + 0.5) / _NODES * 2 - 1) * _REACH
    point = jnp.stack(jnp.broadcast_arrays(line[None, :, None], 0.0, line[:, None, None]))
    lit = direction[1] * visibility(SPHERES, point, direction, CELL, 0.02)
    return FLOOR_COLOR / jnp.pi * lit @ cells.reshape(-1, 3)


def _sharp_floor(sources: Sources, point: Array, footprint: float | Array) -> Array:
    return sharp_light(SPHERES, sources, point, footprint, lambda to: FLOOR_COLOR * to[1] / jnp.pi)


def _stretch(soft_floor: Array, z: np.ndarray, x: np.ndarray) -> Array:
    """Interpolates the nodes onto the rows at `z` and the columns at `x`."""
    positions = ((line / _REACH + 1) / 2 * _NODES - 0.5 for line in (z, x))
    rows, columns = (
        np.maximum(1 - abs(each[:, None] - np.arange(_NODES)), 0) for each in positions
    )
    return jnp.einsum("yz,zxc,wx->ywc", rows, soft_floor, columns)


def _over_floor(
    sources: Sources, soft_floor: Array, origin: Array, ray: Array, beyond: Array, blur: float
) -> Array:
    """What rays see: the floor, which fades with distance into the radiance `beyond`."""
    distance = jnp.where(ray[1] < 0, jnp.minimum(-origin[1] / ray[1], 100), 100)
    point = (origin + distance * ray).at[1].set(0)
    floor = sample_image(soft_floor, point[0] / (2 * _REACH) + 0.5, point[2] / (2 * _REACH) + 0.5)
    footprint = blur * (1 + distance)
    floor += _sharp_floor(sources, point, footprint)
    floor *= _tiles(point[0], point[2], 4 * footprint)
    return beyond + (floor - beyond) * jnp.clip((3.2 - distance) / 1.2, 0, 1)[..., None]


def _rough_spheres(sources: Sources, soft_floor: Array, normal: Array) -> tuple[Array, Array]:
    """The diffuse and the glossy sphere. Both take the floor as the middle sphere sees it."""
    ray = ball.camera_frame_directions(CAMERA, CELL_ROWS)
    sky = sample_map(sources.cells / solid_angles(CELL_ROWS), ray)
    origin = jnp.array([0.0, 1.0, 0.0])[:, None, None]
    light = _over_floor(sources, soft_floor, origin, jnp.moveaxis(ray, -1, 0), sky, blur=0.1)
    view = -CAMERA.axes()[2]

    def shade(index: int, material: ball.Material) -> Array:
        point = SPHERES.centres[index][:, None, None] + normal
        sharp = sharp_light(SPHERES, sources, point, _PIXEL, lambda to: material(normal, view, to))
        soft = ball.shade_ball(ball.ball_transport(material, CELL_ROWS), light, BALL)
        return soft + sharp

    diffuse = shade(0, lambda normal, _, to: lambert(normal, to))
    glossy = shade(1, functools.partial(ball.microfacet, alpha=GLOSSY_ALPHA))
    return DIFFUSE_COLOR * diffuse, GLOSSY_COLOR * glossy


def _mirror(envmap: Array, sources: Sources, soft_floor: Array, normal: Array) -> Array:
    origin = SPHERES.centres[2][:, None, None] + normal
    ray = ball.reflect(-CAMERA.axes()[2], normal)
    beyond = sample_map(envmap, jnp.moveaxis(ray, 0, -1))
    return MIRROR_COLOR * _over_floor(sources, soft_floor, origin, ray, beyond, blur=_PIXEL)
