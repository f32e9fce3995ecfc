"""From the predicted mean of the lights to lamps and windows of real sizes.

A mean is a blur, and casts no shadow. So the lights of the best guide share out its flux: each
direction gives to the lamps near it, and what no lamp is near stays in the ambient light.
"""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import directions, solid_angles
from everlight_jax.lights.gaussians import Lights


@dataclasses.dataclass(frozen=True)
class LampRules:
    height: int  # Of the light map that is fitted.
    reach: float  # The bandwidth over which a lamp gathers flux.
    unclaimed: float  # The ambient light's claim, against a lamp with all the guide's flux.
    widest: float
    bulb: float  # Outdoors, a lamp wider than this is a patch of sky, and is made the widest.
    faintest: float  # A light below this share of all the flux stays in the ambient light.


def share_out(
    mean: Float[Array, "h w 3"], lamps: Lights, camera: Camera, is_outdoor: Array, rules: LampRules
) -> tuple[Lights, Float[Array, "h w 3"]]:
    """The lamps with their flux, and the rest of the map. The photo hides those in its frame."""
    cosine = jnp.sum(directions(len(mean))[:, :, None] * lamps.direction, axis=-1)
    shares = lamps.flux[:, 0] * ~camera.project(lamps.direction)[2]
    claims = shares / (shares.sum() + 1e-9) * jnp.exp((cosine - 1) / rules.reach**2)
    total = claims.sum(axis=-1, keepdims=True) + rules.unclaimed
    flux = jnp.einsum("hwk,hwc->kc", claims / total, mean * solid_angles(len(mean)))
    is_sky = is_outdoor & (lamps.sigma > rules.bulb)
    sigma = jnp.where(is_sky, rules.widest, jnp.minimum(lamps.sigma, rules.widest))
    return Lights.from_flux(lamps.direction, sigma, flux), mean * rules.unclaimed / total
