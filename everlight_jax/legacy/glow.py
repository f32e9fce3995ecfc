"""The bright sky around a light, which must follow the light when it is edited.

The paper leaves this to the generator. Here the texture is matched to a predicted ambient light,
which would pin the glow in place. So the predictor learns the ambient light without it, and it is
put back from the current lights. It only moves light about the upper hemisphere, and adds none.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.sphere import directions, flux, luminance
from everlight_jax.lights.gaussians import Lights

# Fitted to the 44 training panoramas that have a sharp main light.
STRENGTH = 8.5  # The gain, less one, beside a light that gives all of a scene's flux.
BANDWIDTH = 0.42


def add_glow(ambient: Float[Array, "H W 3"], lights: Lights) -> Float[Array, "H W 3"]:
    return _redistribute(ambient, _gain(ambient, lights))


def _gain(ambient: Array, lights: Lights) -> Array:
    strengths = luminance(lights.flux)
    shares = strengths / (strengths.sum() + luminance(flux(ambient)) + 1e-20)
    cosine = jnp.sum(directions(len(ambient))[:, :, None] * lights.direction, axis=-1)
    return 1 + STRENGTH * jnp.sum(shares * jnp.exp((cosine - 1) / BANDWIDTH**2), -1, keepdims=True)


def _redistribute(ambient: Array, gain: Array) -> Array:
    above = directions(len(ambient))[..., 1:2] > 0
    sky = jnp.where(above, ambient, 0)
    return jnp.where(above, sky * gain * flux(sky) / (flux(sky * gain) + 1e-20), ambient)
