"""Training examples, drawn on the device: a photo of a panorama, and the lighting around it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from everlight_jax.backbones.dinov2 import PHOTO_SIZE
from everlight_jax.data.batch import Panoramas
from everlight_jax.data.draws import Draws
from everlight_jax.data.photography import develop, exposure, random_camera
from everlight_jax.data.props import add_props
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sampling import sample_map
from everlight_jax.geometry.sphere import directions, luminance, normalize
from everlight_jax.lights.gaussians import Lights

# For validation: a new heading, camera and exposure, and nothing else.
PLAIN = ConfigDict(
    {"stretch": 0.0, "tint": 0.0, "saturation": 0.0, "develop": 0.0, "props": 0.0, "staged": 0.0}
)


class Views(NamedTuple):
    """Radiance is in the photo's units, and the photo's heading is the centre column."""

    photo: Float[Array, "*b 224 224 4"]
    camera: Camera
    residual: Float[Array, "*b H W 3"]
    valid: Float[Array, "*b H W 1"]
    lights: Lights


def sample_views(batch: Panoramas, key: PRNGKeyArray, height: int, augment: ConfigDict) -> Views:
    """One view of each panorama, with maps of `height` rows."""
    draws = Draws.batch(key, len(batch.threshold))
    return jax.vmap(lambda one, draws: _sample_view(one, draws, height, augment))(batch, draws)


def _sample_view(panorama: Panoramas, draws: Draws, height: int, augment: ConfigDict) -> Views:
    camera = random_camera(draws)
    turn = _turn(draws.uniform(0, 2 * jnp.pi))
    # Stretching the world keeps lines straight and shadows attached, and makes a new place.
    stretch = jnp.exp(augment.stretch * draws.uniform(-1, 1, 3) * jnp.array([1, 0.5, 1]))
    mirror = jnp.array([jnp.where(draws.chance(0.5), -1.0, 1.0), 1.0, 1.0])
    grade = _grade(draws, augment)

    def look(envmap: Array, rays: Array) -> Array:
        return sample_map(envmap, _apply(turn, rays * mirror) * stretch)

    def graded(color: Array) -> Array:
        return jnp.maximum(_apply(grade, color), 0)

    radiance, grid = panorama.radiance, directions(height)
    source_height = min(len(radiance), 2 * height)
    residual = resize_map(jnp.minimum(radiance, panorama.threshold), source_height)
    residual = graded(look(residual, grid))
    valid = look(resize_map(panorama.valid[..., None].astype(jnp.float32), source_height), grid)
    direction = normalize(_apply(turn.T, panorama.lights.direction / stretch) * mirror)
    lights = Lights(direction, panorama.lights.sigma, graded(panorama.lights.color))

    rays = camera.rays(PHOTO_SIZE, PHOTO_SIZE)
    if augment.props:
        # A staged view has its backdrop turned away, so that only the props show the light's side.
        # Otherwise a network learns where the sun is in each of a few dozen scenes by heart.
        is_staged = draws.chance(augment.staged)
        offset = _turn(is_staged * draws.uniform(0, 2 * jnp.pi))
        backdrop = look(radiance, _apply(offset, rays))
        backdrop = graded(jnp.minimum(backdrop, jnp.where(is_staged, panorama.threshold, jnp.inf)))
        has_props = is_staged | draws.chance(augment.props)
        furnished = add_props(backdrop, camera, residual, lights, draws, is_staged)
        seen = jnp.where(has_props, furnished, backdrop)
    else:
        seen = graded(look(radiance, rays))

    gain = exposure(seen, draws)
    photo = develop(seen * gain, draws, augment.develop)
    photo = jnp.concatenate([photo, jnp.ones_like(photo[..., :1])], axis=-1)
    lights = Lights(lights.direction, lights.sigma, lights.color * gain)
    return Views(photo, camera, residual * gain, valid, lights)


def _grade(draws: Draws, augment: ConfigDict) -> Float[Array, "3 3"]:
    """White balance and saturation as one matrix, for the scene and its lights alike."""
    grey = jnp.tile(luminance(jnp.eye(3)), (3, 1))
    saturation = jnp.exp(augment.saturation * draws.uniform(-1, 1))
    warmth, tint = augment.tint * draws.normal(2)
    balance = jnp.exp(jnp.stack([warmth, 0.4 * tint, -1.3 * warmth]))
    return balance[:, None] * (grey + saturation * (jnp.eye(3) - grey))


def _turn(angle: Array) -> Float[Array, "3 3"]:
    cosine, sine = jnp.cos(angle), jnp.sin(angle)
    return jnp.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]])


def _apply(matrix: Array, vectors: Array) -> Array:
    x, y, z = (matrix[:, axis] * vectors[..., axis, None] for axis in range(3))
    return x + y + z
