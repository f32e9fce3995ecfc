"""The lights that the photo shows: measured in a plate, and predicted where it is clipped."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sampling import sample_map
from everlight_jax.geometry.sphere import flux, luminance
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.base.sun import Sun
from everlight_jax.lights.sun import SUN_SIGMA, split_sun
from everlight_jax.models.base.features import Extractor
from everlight_jax.models.base.guide import SUN_SHARE
from everlight_jax.models.encoding import split_alpha


@dataclasses.dataclass(frozen=True)
class ViewRules:
    height: int  # Of the warped photo: fine enough to show a sun's clipped disc.
    clipped: float  # A pixel with a channel above this share of white may have been far brighter.
    dimmest_white: float  # A photo whose brightest pixel is below this was not clipped.


class InView(NamedTuple):
    color: Float[Array, "H W 3"]
    coverage: Float[Array, "H W 1"]
    excess: Float[Array, "H W 3"]  # Radiance above the photo's white, times the coverage.
    is_measured: Bool[Array, ""]  # Whether the photo holds that radiance itself.
    white: Float[Array, ""]


def look(
    photo: Float[Array, "S S 4"],
    camera: Camera,
    is_plate: Array,
    clipped_off: Float[Array, "n n 3"],
    extractor: Extractor,
    rules: ViewRules,
) -> InView:
    """`clipped_off` is the radiance that the predictor finds a clipped pixel to have lost."""
    photo = extractor.shrink(photo)
    cut = extractor.expose(photo).white
    color, alpha = split_alpha(photo)
    brightest = jnp.max(photo[..., :3])
    is_measured = (is_plate > 0) & (brightest > 1.01 * cut)
    white = jnp.where(brightest > rules.dimmest_white, brightest, 1)
    is_clipped = color.max(axis=-1, keepdims=True) > rules.clipped * white
    predicted = is_clipped * jax.image.resize(clipped_off, color.shape, "linear")
    excess = alpha * jnp.where(is_measured, jnp.maximum(color - cut, 0), predicted)
    warped = photo_to_panorama(jnp.concatenate([photo, excess], -1), camera, rules.height, 1)
    return InView(*split_alpha(warped[..., :4]), warped[..., 4:], is_measured, white)


def measure_sun(sun: Sun, seen: InView, ambient: Array, may_be_sun: Array) -> Sun:
    """A plate that shows the sun gives its true place and flux."""
    spot = split_sun(seen.excess)[0].lights(0.004, SUN_SIGMA)
    is_strong = luminance(spot.flux[0]) > SUN_SHARE * luminance(flux(ambient))
    is_found = seen.is_measured & is_strong & may_be_sun
    return Sun(
        jax.tree.map(lambda *each: jnp.where(is_found, *each), spot, sun.light),
        *(sun.is_present | is_found, sun.is_in_view | is_found),
        sun.doubt,
    )


def unclipped(seen: InView, sun: Sun, rules: ViewRules) -> Float[Array, "H W 1"]:
    """Where the photo proves how much light there is.

    A sun in view was clipped, so it tells the white of a photo that was dimmed afterwards.
    """
    at_sun = sample_map(seen.color, sun.light.direction[0]).max()
    white = jnp.where(sun.is_in_view, jnp.minimum(at_sun, seen.white), seen.white)
    is_below = seen.color.max(axis=-1, keepdims=True) < rules.clipped * white
    return seen.coverage * (is_below | seen.is_measured)
