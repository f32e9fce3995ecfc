"""The lights that the photo shows: measured in a plate, and predicted where it is clipped."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sampling import sample_map
from everlight_jax.geometry.sphere import directions, flux, luminance
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.base.sun import Sun
from everlight_jax.lights.moments import Moments, squared_distance
from everlight_jax.lights.sun import SUN_RADIUS, SUN_SIGMA
from everlight_jax.models.base.features import geometric_mean
from everlight_jax.models.base.guide import SUN_SHARE
from everlight_jax.models.encoding import split_alpha


@dataclasses.dataclass(frozen=True)
class ViewRules:
    height: int  # Of the warped photo: fine enough to show a sun's clipped disc.
    clipped: float  # A pixel with a channel above this share of white may have been far brighter.
    dimmest_white: float  # A photo whose brightest pixel is below this was not clipped.
    plate_white: float  # Where a camera would have clipped a plate, in geometric means.
    narrowest: float  # The least bandwidth of a measured sun.


class InView(NamedTuple):
    color: Float[Array, "H W 3"]
    coverage: Float[Array, "H W 1"]
    excess: Float[Array, "H W 3"]  # Radiance above the photo's white, times the coverage.
    is_measured: Bool[Array, ""]  # Whether the photo holds that radiance itself.
    white: Float[Array, ""]
    spot: Moments  # One patch: the excess around its brightest pixel.


def plate_white(photo: Float[Array, "S S 4"], is_plate: Array, rules: ViewRules) -> Array:
    """The predictor is shown a plate as a camera would have taken it. Infinite for a photo."""
    return jnp.where(is_plate > 0, rules.plate_white * geometric_mean(*split_alpha(photo)), jnp.inf)


def look(
    photo: Float[Array, "S S 4"],
    camera: Camera,
    is_plate: Array,
    clipped_off: Float[Array, "n n 3"],
    rules: ViewRules,
) -> InView:
    """`clipped_off` is the radiance that the predictor finds a clipped pixel to have lost."""
    cut, brightest = plate_white(photo, is_plate, rules), jnp.max(photo[..., :3])
    color, alpha = split_alpha(photo)
    is_measured = brightest > cut
    white = jnp.where(is_measured, cut, jnp.where(brightest > rules.dimmest_white, brightest, 1))
    is_clipped = color.max(axis=-1, keepdims=True) > rules.clipped * white
    predicted = is_clipped * jax.image.resize(clipped_off, color.shape, "linear")
    excess = alpha * jnp.where(is_measured, jnp.maximum(color - white, 0), predicted)
    warped = photo_to_panorama(jnp.concatenate([photo, excess], -1), camera, rules.height, 1)
    spot = _brightest_spot(excess, camera)
    return InView(*split_alpha(warped[..., :4]), warped[..., 4:], is_measured, white, spot)


def measure_sun(
    sun: Sun, seen: InView, ambient: Array, may_be_sun: Array, rules: ViewRules
) -> tuple[Sun, Array]:
    """A plate that shows the sun gives its true place and flux. Also `Prediction.sun_ceiling`."""
    spot = seen.spot.lights(rules.narrowest, SUN_SIGMA)
    is_strong = luminance(spot.flux[0]) > SUN_SHARE * luminance(flux(ambient))
    is_found = seen.is_measured & is_strong & may_be_sun & (seen.spot.spread[0] < 2 * SUN_SIGMA**2)
    light = jax.tree.map(lambda *each: jnp.where(is_found, *each), spot, sun.light)
    sun = Sun(light, sun.is_present | is_found, sun.is_in_view | is_found, sun.doubt)
    return sun, jnp.where(is_found, seen.white, jnp.inf)


def unclipped(seen: InView, sun: Sun, ceiling: Array, rules: ViewRules) -> Float[Array, "H W 1"]:
    """Where the photo proves how much light there is.

    A sun in view was clipped, so it tells the white of a photo that was dimmed afterwards.
    """
    towards = sun.light.direction[0]
    at_sun = sample_map(seen.color, towards).max()
    white = jnp.where(sun.is_in_view, jnp.minimum(at_sun, seen.white), seen.white)
    is_below = seen.color.max(axis=-1, keepdims=True) < rules.clipped * white
    is_away = squared_distance(directions(rules.height), towards)[..., None] > SUN_RADIUS**2
    return seen.coverage * jnp.where(seen.is_measured, is_away | jnp.isinf(ceiling), is_below)


def _brightest_spot(radiance: Float[Array, "S S 3"], camera: Camera) -> Moments:
    """Summed over the photo's own pixels, since a warp may hit or miss so small a thing."""
    size, (width, height) = len(radiance), camera.frame_size()
    rays, radiance = camera.rays(size, size).reshape(-1, 3), radiance.reshape(-1, 3)
    areas = jnp.sum(rays * camera.axes()[2], axis=-1) ** 3 * width * height / size**2
    is_near = squared_distance(rays, rays[jnp.argmax(luminance(radiance))]) < SUN_RADIUS**2
    pixels = Moments(radiance * (areas * is_near)[:, None], rays, jnp.zeros(size**2))
    return pixels.pool_groups(jnp.zeros(size**2, jnp.int32), 1)
