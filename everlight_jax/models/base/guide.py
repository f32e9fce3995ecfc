"""A guide: a real panorama's residual, made ready to stand in for a photo's surroundings.

Its own lighting is taken out in two steps. The sun's glare goes once, when it joins a bank. The
broad variation around the horizon goes when it is tinted to a photo's ambient light.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, UInt8

from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import directions, flux, luminance
from everlight_jax.lights.components import blur_across_seam
from everlight_jax.lights.gaussians import Lights

# A light this narrow, with this share of all the flux, is an outdoor panorama's sun.
SUN_SIGMA, SUN_SHARE = 0.025, 0.1
# The format of a guide's pixels: the range that they span, as multiples of its geometric mean.
_DARK, _BRIGHTEST = 0.1, 24.0
_STEP = math.log1p(_BRIGHTEST / _DARK) / 255


def find_sun(residual: Float[Array, "H W 3"], lights: Lights, outdoor: Array) -> Array:
    """Which of a panorama's lights is its sun, as a mask over the slots. There may be none."""
    strengths = luminance(lights.flux)
    shares = strengths / (strengths.sum() + luminance(flux(residual)) + 1e-20)
    shares *= (lights.sigma < SUN_SIGMA) & (outdoor != 0)
    return (jnp.arange(len(lights)) == jnp.argmax(shares)) & (shares > SUN_SHARE)


def without_glare(residual: Float[Array, "H W 3"], sun: Float[Array, "3"]) -> Array:
    """Dims the sky around the direction `sun` to what it is elsewhere. Zero stands for no sun."""
    height = min(len(residual), 64)
    grid, small = directions(height), resize_map(residual, height)
    logs = jnp.log(small + 1e-3 * small.mean() + 1e-20)
    logs = jnp.stack([blur_across_seam(each, 0.04) for each in jnp.moveaxis(logs, -1, 0)], -1)
    nearness = jnp.exp((jnp.sum(grid * sun, axis=-1, keepdims=True) - 1) / 0.5**2)
    # Bright texels count for more, since they are sky where others are trees and walls.
    weight = jnp.exp(logs[..., 2:] / 2) * (1.001 - nearness) ** 8
    usual = jnp.sum(logs * weight, axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
    reach = jnp.minimum(3 * nearness, 1) * jnp.clip(8 * grid[..., 1:2] + 1, 0, 1)
    gain = jnp.minimum(usual - logs, 0) * reach * jnp.any(sun != 0)
    return residual * jnp.exp(upsample_map(gain, len(residual)))


def encode_guide(residual: Float[Array, "H W 3"]) -> UInt8[Array, "H W 3"]:
    """Logarithms, so that a dark corner can be lit. A guide's scale is of no account."""
    brightness = luminance(residual)
    typical = jnp.exp(jnp.log(brightness + 0.01 * brightness.mean() + 1e-30).mean())
    logs = jnp.log1p(jnp.minimum(residual / typical, _BRIGHTEST) / _DARK)
    return jnp.round(logs / _STEP).astype(jnp.uint8)


def decode_guide(pixels: UInt8[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    return _DARK * (jnp.exp(_STEP * (pixels.astype(jnp.float32) + 0.5)) - 1)


def line_up(envmap: Array, yaw_deg: ArrayLike, mirrored: ArrayLike) -> Array:
    """Brings the azimuth `yaw_deg` to the centre, to the nearest column, then mirrors if asked."""
    width = envmap.shape[-2]
    columns = jnp.where(jnp.asarray(mirrored) > 0, jnp.arange(width)[::-1], jnp.arange(width))
    shift = jnp.round(jnp.asarray(yaw_deg) / 360 * width).astype(jnp.int32)
    return jnp.take(envmap, (columns + shift) % width, axis=-2, mode="clip")


def line_up_lights(lights: Lights, yaw_deg: ArrayLike, mirrored: ArrayLike) -> Lights:
    x, y, z = jnp.moveaxis(lights.direction, -1, 0)
    cosine, sine = jnp.cos(jnp.radians(yaw_deg)), jnp.sin(jnp.radians(yaw_deg))
    right = (cosine * x + sine * z) * (1 - 2 * jnp.asarray(mirrored))
    return Lights(jnp.stack([right, y, cosine * z - sine * x], -1), lights.sigma, lights.color)


def tinting_gain(
    guide: Float[Array, "H W 3"], ambient: Float[Array, "h w 3"], exponent: float
) -> Float[Array, "H W 3"]:
    """The log gain that evens a guide's brightness around the horizon, and gives each elevation
    the ambient light's mean colour there. `exponent` is that of the blur that it evens out."""
    own, wanted = (cosine_blur(resize_map(each, 16), exponent) for each in (guide, ambient))
    own, wanted = (each + 1e-3 * each.mean() + 1e-20 for each in (own, wanted))
    brightness = luminance(own)[..., None]
    evening = brightness.mean(axis=1, keepdims=True) / brightness
    tint = wanted.mean(axis=1, keepdims=True) / (own * evening).mean(axis=1, keepdims=True)
    return upsample_map(jnp.log(evening * tint), len(guide))
