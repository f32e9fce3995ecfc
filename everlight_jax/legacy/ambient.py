"""Correcting the predicted ambient light by what the photo shows.

`seen` is the unclipped photo on the sphere, premultiplied by its coverage `shown`. `background` is
zero on the photo's subject. All three are as large as the ambient map.
"""

import jax.numpy as jnp
from jaxtyping import Array

from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import upsample_map
from everlight_jax.geometry.sphere import EXACT, luminance
from everlight_jax.legacy.glow import add_glow
from everlight_jax.lights.gaussians import Lights

TINT_REACH = 0.25  # In radians of latitude.
TINT_TRUST = 0.8  # How far the photo's colour corrects the ground's.
TINT_PRIOR = 0.3  # In texels: with this much of the photo nearby, that trust is halved.
ANCHOR_EXPONENT = 10  # Of the cosine blur over which the photo corrects the ambient light.
ANCHOR_PRIOR = 0.04  # Where the photo fills this share of that blur, the correction is halved.


def tint_ground(ambient: Array, seen: Array, shown: Array, background: Array | float) -> Array:
    """A regression greys the ground, whose colour in the photo mostly holds all the way round."""
    height = len(ambient)
    latitude = jnp.linspace(0, jnp.pi, height)
    is_ground = latitude > jnp.pi / 2
    nearness = jnp.exp(-jnp.abs(latitude[:, None] - latitude) / TINT_REACH)
    nearness *= is_ground[:, None] & is_ground
    weight = shown * background
    photo, predicted, evidence = (
        jnp.matmul(nearness, each.sum(axis=1), precision=EXACT)
        for each in (seen * background, ambient * weight, weight)
    )
    floor = 0.02 * predicted.mean(axis=-1, keepdims=True) + 1e-20
    trust = TINT_TRUST * evidence / (evidence + TINT_PRIOR)
    tinted = ambient * (((photo + floor) / (predicted + floor)) ** trust)[:, None]
    return tinted * (luminance(ambient) / (luminance(tinted) + 1e-30))[..., None]


def anchor(
    ambient: Array, lights: Lights, seen: Array, shown: Array, background: Array | float
) -> Array:
    """Bends the ambient light to the photo around it, so that a smooth sky shows no border."""
    height = len(ambient)
    color = seen / (shown + 1e-6)
    predicted = add_glow(ambient, lights)
    floor = 0.02 * predicted.mean() + 1e-20
    ratio = jnp.log((color + floor) / (predicted + floor)).clip(-2, 2)
    weighted = jnp.concatenate([ratio, jnp.ones_like(shown)], axis=-1) * shown * background
    spread = cosine_blur(weighted, ANCHOR_EXPONENT, min(height, 16))
    gain = spread[..., :3] / (spread[..., 3:] + ANCHOR_PRIOR)
    return ambient * jnp.exp(upsample_map(gain, height))
