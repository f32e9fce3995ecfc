"""Correcting the predictor's lighting by the meter's reading."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.sphere import directions, luminance
from everlight_jax.legacy.meter import Reading, incident_from, incident_light
from everlight_jax.legacy.predictor import Lighting
from everlight_jax.lights.gaussians import Lights

# The meter's share in each verdict. The predictor is too sure of a sun, and as good at placing it.
INCIDENT_TRUST, PRESENCE_TRUST, SUN_TRUST = 0.7, 0.75, 0.5
LARGEST_GAIN = 2.0  # As a logarithm.


def agree_on_sun(lighting: Lighting, reading: Reading) -> Lighting:
    chance = _mix(jax.nn.sigmoid(lighting.sun_presence), reading.sun_chance, PRESENCE_TRUST)
    strength = jnp.log(luminance(jnp.exp(lighting.sun_flux)))
    return lighting._replace(
        sun_presence=jax.scipy.special.logit(jnp.clip(chance, 1e-3, 1 - 1e-3)),
        sun_density=_mix(lighting.sun_density, reading.sun_density, SUN_TRUST),
        sun_flux=lighting.sun_flux + SUN_TRUST * (reading.sun_flux - strength),
    )


def agree_on_incident(
    lights: Lights, ambient: Float[Array, "h w 3"], metered: Float[Array, "3"]
) -> Float[Array, "3"]:
    predicted = _incident(lights, ambient)
    return jnp.exp(_mix(jnp.log(predicted + 1e-30), jnp.log(metered + 1e-30), INCIDENT_TRUST))


def expose(
    lights: Lights, ambient: Float[Array, "h w 3"], wanted: Float[Array, "3"], share: float
) -> tuple[Lights, Float[Array, "h w 3"]]:
    """Scales each channel until the incident light is as `wanted`.

    The photo tells the ground and the horizon, so the gain fades towards them. The lights take
    this `share` of its logarithm.
    """
    freedom = jnp.clip(0.25 + 1.5 * directions(len(ambient))[..., 1:2], 0, 1)

    def scaled(gain: Array) -> tuple[Lights, Array]:
        color = lights.color * jnp.exp(share * gain)
        return Lights(lights.direction, lights.sigma, color), ambient * jnp.exp(freedom * gain)

    def refine(_: int, gain: Array) -> Array:
        reached = _incident(*scaled(gain))
        return jnp.clip(
            gain + jnp.log((wanted + 1e-30) / (reached + 1e-30)), -LARGEST_GAIN, LARGEST_GAIN
        )

    return scaled(jax.lax.fori_loop(0, 4, refine, jnp.zeros(3)))


def _incident(lights: Lights, ambient: Array) -> Array:
    return incident_light(ambient) + incident_from(lights).sum(axis=0)


def _mix(predicted: Array, metered: Array, trust: float) -> Array:
    return predicted + trust * (metered - predicted)
