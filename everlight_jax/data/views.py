"""Training examples, drawn on the device: a photo of a panorama, and the lighting around it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from everlight_jax.backend import on_cpu
from everlight_jax.data.batch import Panoramas
from everlight_jax.data.draws import Draws
from everlight_jax.data.photography import (
    close_up_camera,
    defocus,
    develop,
    dye,
    exposure,
    macro_camera,
    random_camera,
    retouch,
    saved_as_jpeg,
)
from everlight_jax.data.props import Staging, add_props
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sampling import sample_map
from everlight_jax.geometry.sphere import angles_from_direction, directions, luminance, normalize
from everlight_jax.lights.gaussians import Lights

PLAIN = ConfigDict()  # For validation: a new heading, camera and exposure, and nothing else.


@dataclasses.dataclass(frozen=True)
class Augment:
    """The keys of a config's `augment`. From `develop` on, each is a share of the views."""

    stretch: float = 0.0  # Of the world, as the half-width of a log factor,
    saturation: float = 0.0  # and so is this.
    tint: float = 0.0  # The deviation of a log white balance.
    develop: float = 0.0  # A phone's tone curve, sharpening and noise.
    retouch: float = 0.0  # A lower white, and a caption.
    defocus: float = 0.0
    long_lens: float = 0.0  # From 9° to 30°.
    at_light: float = 0.0  # Aimed so that the main light is in or near the frame.
    props: float = 0.0
    staged: float = 0.0  # Props before a backdrop that is turned away.
    close_up: float = 0.0  # A prop as the subject.
    macro: bool = False  # Whether every view is of the ground alone, dyed,
    jpeg: bool = False  # and whether every one is saved as a JPEG.


class Views(NamedTuple):
    """Radiance is in the photo's units, and the photo's heading is the centre column."""

    photo: Float[Array, "*b S S 4"]
    camera: Camera
    residual: Float[Array, "*b H W 3"]
    valid: Float[Array, "*b H W 1"]
    lights: Lights
    clipped_off: Float[Array, "*b S S"]  # The luminance that the photo lost above its white.
    is_furnished: Array  # Whether it has props.


class _Source(NamedTuple):
    """What all the views of one panorama share."""

    radiance: Float[Array, "H W 3"]
    residual: Float[Array, "h w 3"]
    valid: Float[Array, "h w 1"]
    paint: Float[Array, "P Q 3"]
    lights: Lights
    threshold: Array


def sample_views(
    batch: Panoramas,
    key: PRNGKeyArray,
    height: int,
    augment: ConfigDict,
    size: int = 224,
    count: int = 1,
) -> Views:
    """`count` views of each panorama, with maps of `height` rows and photos of `size` pixels."""
    settings, panoramas = Augment(**augment), len(batch.threshold)

    def views_of(panorama: Panoramas, draws: Draws) -> Views:
        radiance, rows = panorama.radiance, min(len(panorama.valid), 2 * height)
        residual = resize_map(jnp.minimum(radiance, panorama.threshold), rows)
        valid = resize_map(panorama.valid[..., None].astype(jnp.float32), rows)
        shared = radiance, residual, valid, _paint(panorama), panorama.lights, panorama.threshold
        return _each(lambda one: _sample_view(_Source(*shared), one, height, size, settings), draws)

    draws = Draws.batch(key, panoramas * count)
    draws = jax.tree.map(lambda field: field.reshape(panoramas, count, *field.shape[1:]), draws)
    views = _each(lambda pair: views_of(*pair), (batch, draws))
    return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), views)


def _each(function: Callable[[Any], Any], items: Any) -> Any:
    """One by one on a single CPU, where a view without props then costs a third as much."""
    is_serial = on_cpu() and jax.device_count() == 1
    return jax.lax.map(function, items) if is_serial else jax.vmap(function)(items)


def _sample_view(
    panorama: _Source, draws: Draws, height: int, size: int, augment: Augment
) -> Views:
    is_close_up = draws.chance(augment.close_up)
    camera, heading = _aim(panorama.lights, is_close_up, draws, augment)
    camera, turn = macro_camera(draws) if augment.macro else camera, _turn(heading)
    # Stretching the world keeps lines straight and shadows attached, and makes a new place.
    stretch = jnp.exp(augment.stretch * draws.uniform(-1, 1, 3) * jnp.array([1, 0.5, 1]))
    mirror = jnp.array([jnp.where(draws.chance(0.5), -1.0, 1.0), 1.0, 1.0])
    grade = _grade(draws, augment)

    def look(envmap: Array, rays: Array) -> Array:
        return sample_map(envmap, _apply(turn, rays * mirror) * stretch)

    def graded(color: Array) -> Array:
        return jnp.maximum(_apply(grade, color), 0)

    radiance, grid = panorama.radiance, directions(height)
    residual, valid = graded(look(panorama.residual, grid)), look(panorama.valid, grid)
    direction = normalize(_apply(turn.T, panorama.lights.direction / stretch) * mirror)
    lights = Lights(direction, panorama.lights.sigma, graded(panorama.lights.color))

    rays, is_furnished = camera.rays(size, size), jnp.array(False)
    if augment.props or augment.staged or augment.close_up:
        # A staged view has its backdrop turned away, so that only the props show the light's side.
        # Otherwise a network learns where the sun is in each of a few dozen scenes by heart.
        is_staged = draws.chance(augment.staged) & ~is_close_up
        is_furnished = is_staged | is_close_up | draws.chance(augment.props)
        offset = _turn(is_staged * draws.uniform(0, 2 * jnp.pi))
        seen = look(radiance, _apply(offset, rays))
        seen = graded(jnp.minimum(seen, jnp.where(is_staged, panorama.threshold, jnp.inf)))
        seen = defocus(seen, draws, jnp.where(is_close_up, 0.5, augment.defocus))
        scene = camera, residual, lights, panorama.paint, Staging(is_staged, is_close_up), draws
        seen = jax.lax.cond(is_furnished, lambda x: add_props(x, *scene), lambda x: x, seen)
    else:
        seen = graded(look(radiance, rays))
        seen = defocus(seen, draws, augment.defocus) if augment.defocus else seen

    seen = dye(seen, draws) if augment.macro else seen
    gain = exposure(seen, draws)
    clipped_off = luminance(jnp.maximum(seen * gain - 1, 0))
    photo, dimming = retouch(develop(seen * gain, draws, augment.develop), draws, augment.retouch)
    photo = saved_as_jpeg(photo, draws) if augment.jpeg else photo
    photo = jnp.concatenate([photo, jnp.ones_like(photo[..., :1])], axis=-1)
    gain *= dimming
    lights = Lights(lights.direction, lights.sigma, lights.color * gain)
    return Views(photo, camera, residual * gain, valid, lights, clipped_off * dimming, is_furnished)


def _aim(
    lights: Lights, is_close_up: Array, draws: Draws, augment: Augment
) -> tuple[Camera, Array]:
    """The camera, and its heading in the panorama, in radians."""
    camera = random_camera(draws)
    fov = jnp.where(draws.chance(augment.long_lens), draws.log_uniform(9, 30), camera.fov_deg)
    azimuth, elevation = angles_from_direction(lights.direction[0])
    across, down = fov * draws.uniform(-0.5, 0.5), fov / camera.aspect * draws.uniform(-0.5, 0.1)
    at_light = draws.chance(augment.at_light) & (elevation < 55)
    pitch = jnp.where(at_light, jnp.clip(elevation + down, -45, 45), camera.pitch_deg)
    camera = jax.tree.map(
        lambda *each: jnp.where(is_close_up, *each),
        close_up_camera(draws),
        camera._replace(fov_deg=fov, pitch_deg=pitch),
    )
    return camera, jnp.radians(jnp.where(at_light, azimuth + across, draws.uniform(0, 360)))


def _paint(panorama: Panoramas) -> Array:
    """The panorama's detail without its light, as patterns for the props."""
    logs = jnp.minimum(panorama.log_radiance.astype(jnp.float32), jnp.log(panorama.threshold))
    logs = resize_map(logs, min(len(logs), 256))
    return jnp.clip(logs - upsample_map(resize_map(logs, 8), len(logs)), -2, 1.5)


def _grade(draws: Draws, augment: Augment) -> Float[Array, "3 3"]:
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
