"""The scene of Weber et al. (2022): nine white diffuse spheres on a plane, seen from above.

Soft and bounced light are precomputed on a lattice of nodes over the surfaces and interpolated to
the pixels. Sharp lights are shaded at each pixel, and bounce through the same precomputed matrix.
Every order of bounce is included, by solving the radiosity system on a coarser lattice.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from everlight_jax.geometry.sphere import EXACT, directions, solid_angles
from everlight_jax.render.shadows import Spheres, lambert, sharp_light, trace, visibility
from everlight_jax.render.sources import CELL, CELL_ROWS, Sources

SIZE = 256
RADIUS, PITCH, PLANE_HALF_WIDTH, TURN_DEG = 0.035, 0.1, 0.3, 46.3
CAMERA_HEIGHT, CAMERA_FOV_DEG = 0.54, 39.6
# The plane hides every cell below these rows from every surface.
OPEN_ROWS = 20
BOUNCE_RAYS = 512

_COS, _SIN = np.cos(np.radians(TURN_DEG)), np.sin(np.radians(TURN_DEG))
# Columns are the plane's own axes. Seen from above, they are turned anticlockwise.
PLANE_AXES = np.array([[_COS, 0, _SIN], [0, 1, 0], [-_SIN, 0, _COS]], np.float32)
_GRID = np.array([(x * PITCH, RADIUS, z * PITCH) for x in (-1, 0, 1) for z in (-1, 0, 1)])
SPHERES = Spheres((_GRID @ PLANE_AXES.T).astype(np.float32), RADIUS)


class Transport(NamedTuple):
    """About 90 MB. Pass it to jitted functions as an argument, or XLA copies it into each."""

    soft: Float[Array, "nodes cells"]  # From the flux of cells to radiance, direct and bounced.
    bounce: Float[Array, "nodes patches"]  # From direct radiance on patches to bounced radiance.
    # Where sharp lights are shaded: the plane in each pixel, spheres in theirs, then the patches.
    point: Float[Array, "3 points"]
    normal: Float[Array, "3 points"]
    footprint: Float[Array, " points"]
    corner: Int[Array, "4 samples"]  # The nodes around each of the pixels' points,
    weight: Float[Array, "4 samples"]  # and their bilinear weights.
    coverage: Float[Array, " pixels"]  # How much of a pixel is sphere,
    sphere_sample: Int[Array, " pixels"]  # and which sample shows that part.


def render_nine_spheres(transport: Transport, sources: Sources) -> Float[Array, "B 256 256 3"]:
    """Linear renders of a batch of `split_sources`. Image up is the map's heading."""

    def shade(each: Sources) -> Array:
        return sharp_light(
            SPHERES,
            each,
            transport.point,
            transport.footprint,
            functools.partial(lambert, transport.normal),
        )

    batch, samples = len(sources.used), transport.corner.shape[1]
    sharp = jax.lax.map(shade, sources).transpose(1, 0, 2).reshape(-1, 3 * batch)
    cells = sources.cells[:, :OPEN_ROWS].transpose(1, 2, 0, 3).reshape(-1, 3 * batch)
    nodes = jnp.matmul(transport.soft, cells, precision=EXACT)
    nodes += jnp.matmul(transport.bounce, sharp[samples:], precision=EXACT)
    pixels = _compose(transport, _interpolate(transport, nodes) + sharp[:samples])
    return pixels.reshape(SIZE, SIZE, batch, 3).transpose(2, 0, 1, 3)


def transport_matrix(size: int = 32) -> Float[Array, "size size 32 64"]:
    """The render as one linear map from the radiance of a 32×64 map, for use in a loss."""
    transport = precompute_transport()

    @jax.jit
    def render_row(transport: Transport, row: Array) -> Array:
        nodes = transport.soft.reshape(-1, OPEN_ROWS, 2 * CELL_ROWS)[:, row]
        pixels = _compose(transport, _interpolate(transport, nodes))
        return pixels.reshape(size, SIZE // size, size, SIZE // size, -1).mean(axis=(1, 3))

    rows = np.stack([render_row(transport, row) for row in range(OPEN_ROWS)], axis=2)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, CELL_ROWS - OPEN_ROWS), (0, 0)])
    return jnp.asarray(rows * solid_angles(CELL_ROWS)[..., 0])


def _interpolate(transport: Transport, nodes: Array) -> Array:
    corners = (nodes.at[index].get(mode="promise_in_bounds") for index in transport.corner)
    terms = [
        value * weight[:, None] for value, weight in zip(corners, transport.weight, strict=True)
    ]
    return terms[0] + terms[1] + terms[2] + terms[3]


def _compose(transport: Transport, samples: Array) -> Array:
    plane = samples[: SIZE * SIZE]
    sphere = samples.at[transport.sphere_sample].get(mode="promise_in_bounds")
    return plane + (sphere - plane) * transport.coverage[:, None]


# Four fifths of a lattice's lines cross the middle of the plane, where the spheres are.
_STOPS = np.array([-PLANE_HALF_WIDTH, -0.16, 0.16, PLANE_HALF_WIDTH])
_SHARES = np.array([0, 0.1, 0.9, 1])


def _share(position: Array) -> Array:
    """`interp` from stops to shares, without the search that makes it slow."""
    pieces = zip(_STOPS, np.diff(_STOPS), np.diff(_SHARES), strict=False)
    first, middle, last = (jnp.clip((position - at) / run, 0, 1) * rise for at, run, rise in pieces)
    return first + middle + last


class _Lattice(NamedTuple):
    """A square grid on the plane, then a latitude-longitude grid on each sphere in turn."""

    plane: int  # Intervals along the plane's side.
    sphere: int  # Intervals from pole to pole.

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Positions and normals."""
        line = np.interp(np.linspace(0, 1, self.plane + 1), _SHARES, _STOPS)
        z, x = np.meshgrid(line, line, indexing="ij")
        plane = PLANE_AXES @ np.stack([x, 0 * x, z]).reshape(3, -1)
        theta, phi = np.mgrid[: self.sphere + 1, : 2 * self.sphere] * np.pi / self.sphere
        outward = np.stack(
            [np.sin(theta) * np.cos(phi), np.cos(theta), np.sin(theta) * np.sin(phi)]
        )
        outward = outward.reshape(3, -1)
        points = [plane, *(centre[:, None] + RADIUS * outward for centre in SPHERES.centres)]
        normals = [np.zeros_like(plane) + [[0], [1], [0]], *[outward] * len(SPHERES.centres)]
        return np.hstack(points).astype(np.float32), np.hstack(normals).astype(np.float32)

    def locate(self, point: Array, which: Array) -> tuple[Array, Array]:
        """The four nodes around each point and their weights, which are zero beyond the plane."""
        on_plane = which < 0
        x, z = _share(jnp.matmul(PLANE_AXES.T[::2], point, precision=EXACT))
        outward = (point - jnp.asarray(SPHERES.centres.T)[:, which]) / RADIUS
        theta = jnp.arccos(jnp.clip(outward[1], -1, 1)) / jnp.pi
        phi = jnp.arctan2(outward[2], outward[0]) / jnp.pi
        rows = jnp.where(on_plane, self.plane, self.sphere)
        columns = jnp.where(on_plane, self.plane + 1, 2 * self.sphere)
        row, column = jnp.where(on_plane, z, theta) * rows, jnp.where(on_plane, x, phi) * rows
        top, left = jnp.clip(jnp.floor(row), 0, rows - 1), jnp.floor(column)
        start = jnp.where(on_plane, 0, (self.plane + 1) ** 2 + which * (rows + 1) * columns)
        down, across = np.array([[0], [0], [1], [1]]), np.array([[0], [1], [0], [1]])
        index = start + (top.astype(int) + down) * columns + (left.astype(int) + across) % columns
        weight = jnp.abs((1 - down - (row - top)) * (1 - across - (column - left)))
        inside = ~on_plane | (jnp.maximum(jnp.abs(x - 0.5), jnp.abs(z - 0.5)) < 0.4999)
        return index, jnp.where(inside, weight, 0)


# No patch lies on a point of contact, where light would be trapped for ever.
_NODES, _PATCHES = _Lattice(plane=60, sphere=16), _Lattice(plane=35, sphere=9)


@functools.cache
def precompute_transport() -> Transport:
    """Takes a few seconds, once in a process. Call it outside `jit`."""
    point, normal, which, coverage = _pixel_samples()
    corner, weight = jax.jit(_NODES.locate)(point, which)
    seen, corner = np.unique(np.asarray(corner), return_inverse=True)
    nodes, patches = [each[:, seen] for each in _NODES.nodes()], _PATCHES.nodes()
    soft, bounce = _solve(*(np.hstack(pair) for pair in zip(nodes, patches, strict=True)))

    pixel = 2 * np.tan(np.radians(CAMERA_FOV_DEG / 2)) * CAMERA_HEIGHT / SIZE
    patch = np.diff(_STOPS)[1] / np.diff(_SHARES)[1] / _PATCHES.plane
    # A shadow blurred into the crevice under a sphere would light it, and bounce there many times.
    gaps = np.linalg.norm(patches[0].T[:, None] - SPHERES.centres, axis=-1).min(axis=1) - RADIUS
    patch = np.where(patches[0][1] > 0, patch, np.clip(gaps, 1e-4, patch))
    # A box has the deviation 0.29 of its width, less across a slanted shadow.
    footprint = 0.25 * np.concatenate([np.full(len(which), pixel), patch])
    fields = {
        "soft": soft,
        "bounce": bounce,
        "point": np.hstack([point, patches[0]]),
        "normal": np.hstack([normal, patches[1]]),
        "footprint": footprint,
        "corner": corner.reshape(4, -1),
        "weight": weight,
        "coverage": coverage,
        "sphere_sample": SIZE * SIZE - 1 + np.cumsum(coverage > 0),
    }
    return Transport(**jax.device_put(fields))


def _pixel_samples() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Point, normal and surface of the plane in every pixel, then of the spheres; and coverage."""
    step = 2 * np.tan(np.radians(CAMERA_FOV_DEG / 2)) / SIZE
    z, x = (np.mgrid[:SIZE, :SIZE].reshape(2, -1) + 0.5 - SIZE / 2) * step
    eye, ray = np.array([0, CAMERA_HEIGHT, 0]), np.stack([x, -np.ones_like(x), z], axis=1)
    plane = eye + CAMERA_HEIGHT * ray
    ray /= np.linalg.norm(ray, axis=1, keepdims=True)

    centres = SPHERES.centres - eye
    which = np.argmax(ray @ centres.T / np.linalg.norm(centres, axis=1), axis=1)
    along = np.sum(ray * centres[which], axis=1, keepdims=True)
    offset = along * ray - centres[which]
    miss, pixel = np.linalg.norm(offset, axis=1, keepdims=True), -along * ray[:, 1:2] * step
    coverage = np.clip(0.5 + (RADIUS - miss) / pixel, 0, 1)
    # On a silhouette, the sample moves to the middle of the part that the sphere covers.
    sine = np.minimum(miss, RADIUS - coverage * pixel / 2) / RADIUS
    outward = sine * offset / miss - np.sqrt(1 - sine**2) * ray

    covered = coverage[:, 0] > 0
    point = np.vstack([plane, (SPHERES.centres[which] + RADIUS * outward)[covered]])
    normal = np.vstack([np.zeros_like(plane) + [0, 1, 0], outward[covered]])
    which = np.concatenate([np.full(len(plane), -1), which[covered]])
    return point.T, normal.T, which, coverage[:, 0]


@jax.jit
def _solve(point: Array, normal: Array) -> tuple[Array, Array]:
    """`Transport.soft` and `.bounce`, from the nodes followed by the patches."""
    patches = _PATCHES.nodes()[0].shape[1]
    direct = _direct_light(point, normal)
    nodes = point.T, normal.T, jnp.arange(point.shape[1])
    factors = jax.lax.map(lambda node: _form_factors(patches, *node), nodes)
    with jax.default_matmul_precision("highest"):
        # Radiance L on the patches satisfies L = direct + F L.
        bounce = factors[:-patches] @ jnp.linalg.inv(jnp.eye(patches) - factors[-patches:])
        return direct[:-patches] + bounce @ direct[-patches:], bounce


def _direct_light(point: Array, normal: Array) -> Float[Array, "points cells"]:
    direction = directions(CELL_ROWS)[:OPEN_ROWS].reshape(-1, 3).T[:, None, :]
    point, normal = point[..., None], normal[..., None]
    # Light from below the horizon reaches the spheres over the plane's edge.
    start, heading = (
        jnp.tensordot(PLANE_AXES.T, v, 1, precision=EXACT) for v in (point, direction)
    )
    reach = [(PLANE_HALF_WIDTH - start[i] * jnp.sign(heading[i])) / abs(heading[i]) for i in (0, 2)]
    edge_slope = point[1] / jnp.maximum(jnp.minimum(*reach), 1e-6)
    above_edge = jnp.clip(0.5 + (direction[1] + edge_slope) / CELL, 0, 1)
    unshadowed = visibility(SPHERES, point, direction, CELL / np.sqrt(12), 1e-4)
    return lambert(normal, direction) * above_edge * unshadowed


def _form_factors(patches: int, point: Array, normal: Array, number: Array) -> Array:
    """The share of a node's cosine-weighted view that each patch fills."""
    # Points spread evenly over a sphere that touches the surface are cosine-distributed rays.
    # Each node twists the spiral, so that neighbours do not share one error.
    ray = np.arange(BOUNCE_RAYS, dtype=np.float32)
    y = 1 - 2 * (ray + 0.5) / BOUNCE_RAYS
    angle = ray * np.pi * (3 - np.sqrt(5)) + number
    level = np.sqrt(1 - y**2)
    direction = jnp.stack([level * jnp.cos(angle), y, level * jnp.sin(angle)]) + normal[:, None]
    direction *= jax.lax.rsqrt(jnp.sum(direction**2, axis=0) + 1e-12)
    origin = (point + 1e-5 * normal)[:, None]
    distance, which = trace(SPHERES, origin, direction)
    hit = jnp.isfinite(distance)
    index, weight = _PATCHES.locate(origin + jnp.where(hit, distance, 0) * direction, which)
    return jnp.zeros(patches).at[index].add(weight * hit / BOUNCE_RAYS)
