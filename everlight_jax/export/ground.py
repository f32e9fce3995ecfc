"""The ground as the objects see it: the plate, and the residual beyond it, projected from the eye.

Its albedo is π × that radiance ÷ its irradiance. So the map lights it back to the photo's own
colours, and the objects' shadows show in their reflections.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image

from everlight_jax.export.scene import Scene
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_image, sample_map
from everlight_jax.io.colors import quantize

TEXTURE = "ground.png"
_TEXELS, _MAP_HEIGHT = 1024, 512

_resize = jax.jit(resize_map, static_argnums=1)


def corners(scene: Scene, axes: np.ndarray) -> np.ndarray:
    """Of the texture, in a target's axes: bottom left, bottom right, top right, top left."""
    square = np.array([[-1, 0, 1], [1, 0, 1], [1, 0, -1], [-1, 0, -1]])
    return scene.ground_reach * square @ axes.T


def write_texture(folder: Path, scene: Scene) -> None:
    """The albedo around the objects in sRGB, seen from above with the photo's heading upwards."""
    balls, plate = scene.layout, scene.plate
    rows, columns = (min(side, _TEXELS) for side in plate.shape[:2])
    centre = balls.foot * [1, 0, 1] - balls.eye
    sources = plate.resized(rows, columns), _reduced(scene.shot.residual)
    radiance = np.asarray(_projected(*sources, scene.camera, centre, scene.ground_reach))
    albedo = np.float32(np.pi) * radiance / scene.ground_irradiance.astype(np.float32)
    # Dividing, unlike clipping, keeps the hue of ground that outshines white.
    albedo /= np.maximum(albedo.max(axis=-1, keepdims=True), 1)
    Image.fromarray(quantize(albedo)).save(folder / TEXTURE, compress_level=1)


def write_maps(folder: Path, scene: Scene) -> None:
    """For a renderer that projects by itself: the residual, and the lights' share of the map.

    The ground lets that share through, so that lights below the horizon still reach the objects.
    """
    residual, envmap = _reduced(scene.shot.residual), _reduced(scene.shot.envmap)
    scene.write_radiance(folder / "ground.exr", residual)
    share = 1 - (residual.sum(axis=-1) + 1e-12) / (envmap.sum(axis=-1) + 1e-12)
    Image.fromarray(np.rint(255 * share.clip(0, 1)).astype(np.uint8)).save(folder / "lights.png")


def _reduced(envmap: np.ndarray) -> np.ndarray:
    return np.asarray(envmap if len(envmap) <= _MAP_HEIGHT else _resize(envmap, _MAP_HEIGHT))


@jax.jit
def _projected(
    plate: Array, residual: Array, camera: Camera, centre: Array, reach: float
) -> Float[Array, "h w 3"]:
    steps = reach * (2 * (jnp.arange(_TEXELS) + 0.5) / _TEXELS - 1)
    x, z = jnp.meshgrid(steps, steps)
    # At unit height, so that `project`'s least depth holds at any scale.
    rays = (centre + jnp.stack([x, jnp.zeros_like(x), z], axis=-1)) / -centre[1]
    u, v, inside = camera.project(rays)
    seen = sample_image(plate, u.clip(0, 1), v.clip(0, 1)) * inside[..., None]
    return seen[..., :3] + (1 - seen[..., 3:]) * sample_map(residual, rays)
