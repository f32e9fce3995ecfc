"""Shots made from plain arrays, so that exports are tested without a model."""

from types import SimpleNamespace

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angle_between, directions, solid_angles
from everlight_jax.io.photos import Photo
from everlight_jax.lights.gaussians import Lights, render_lights

HEIGHT, ROWS, COLUMNS = 128, 48, 72
CAMERA = Camera(fov_deg=65.0, pitch_deg=-24.0, roll_deg=11.0, aspect=COLUMNS / ROWS)
GRID = np.asarray(jax.jit(directions, static_argnums=0)(HEIGHT))

_render = jax.jit(render_lights, static_argnums=1)


def shot(residual, lights=None, photo=None, camera=CAMERA, placement=None, photo_hash="a"):
    """Without a photo the backplate is transparent, and the camera sees the map."""
    lights = Lights.of() if lights is None else lights
    residual = np.broadcast_to(residual, GRID.shape).astype(np.float32)
    values = np.zeros((ROWS, COLUMNS, 4), np.uint8) if photo is None else photo
    return SimpleNamespace(
        envmap=residual + np.asarray(_render(lights, HEIGHT)),
        residual=residual,
        lights=lights,
        camera=camera,
        placement=placement,
        photo_hash=photo_hash,
        photo=Photo(values, camera.aspect),
    )


def irradiance(envmap, normals):
    cosines = np.maximum(GRID @ normals.T, 0)
    return np.einsum("hwn,hwc->nc", cosines, envmap * solid_angles(HEIGHT))


def direction_error(images, turns):
    """The worst, in degrees, over views of the map 0.3 + 0.25 × direction from a turned CAMERA."""
    frame = np.asarray(CAMERA.axes()) * [[1], [1], [-1]]
    local = np.asarray(CAMERA.rays(ROWS, COLUMNS)) @ frame.T
    errors = []
    for turn, image in zip(turns, images, strict=True):
        expected = local @ Rotation.from_euler(*turn, degrees=True).as_matrix().T @ frame
        errors.append(angle_between(_blocks(image - 0.3), _blocks(expected)).max())
    print(f"direction error: {np.max(errors):.2f}°")
    return np.max(errors)


def _blocks(image):
    """Blocks of 4 × 4 average out the eight-bit steps of a canvas."""
    return image.reshape(ROWS // 4, 4, COLUMNS // 4, 4, 3).mean(axis=(1, 3))
