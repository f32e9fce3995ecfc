"""The light predictor's losses (§4.4), each a mean over the batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from everlight_jax.data.views import Views
from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import flux, luminance, solid_angles
from everlight_jax.lights.gaussians import Lights, lobes, render_lights
from everlight_jax.lights.glow import remove_glow
from everlight_jax.models.predictor import Lighting
from everlight_jax.models.tokens import perspective_field

# A light this narrow, with this share of all the flux, is the main-light head's to predict.
SUN_SIGMA = 0.025
SUN_SHARE = 0.12
# Directions are taught as lobes this wide, so that a near miss earns something.
TOLERANCE = 0.12
COLOR_WEIGHT = 3.0  # Errors of colour are small beside those of brightness, and as visible.


class Targets(NamedTuple):
    """Radiance relative to the photo's level."""

    ambient: Float[Array, "*b h w 3"]
    light_map: Float[Array, "*b h w 3"]
    light_places: Float[Array, "*b h w"]  # The light map's share of all the flux, made tolerant.
    valid: Float[Array, "*b h w 1"]
    has_sun: Bool[Array, " *b"]
    sun: Lights  # With no axis of slots.


def make_targets(view: Views, level: Array, sun_head: bool) -> Targets:
    """For one view."""
    residual, height = view.residual / level, len(view.residual)
    lights = Lights(view.lights.direction, view.lights.sigma, view.lights.color / level)
    strengths = luminance(lights.flux)
    shares = strengths / (strengths.sum() + luminance(flux(residual)) + 1e-9)
    sharp_shares = shares * (lights.sigma < SUN_SIGMA)
    slot = jnp.argmax(sharp_shares)
    has_sun = (sharp_shares[slot] > SUN_SHARE) & sun_head
    is_other = ~(has_sun & (jnp.arange(len(lights)) == slot))
    others = Lights(lights.direction, lights.sigma, lights.color * is_other[:, None])
    places = lobes(lights.direction, jnp.hypot(lights.sigma, TOLERANCE), height)
    return Targets(
        ambient=remove_glow(residual, lights),
        light_map=render_lights(others, height),
        light_places=jnp.einsum("k,khw->hw", shares * is_other, places),
        valid=view.valid,
        has_sun=has_sun,
        sun=jax.tree.map(lambda field: field[slot], lights),
    )


def map_losses(
    lighting: Lighting, targets: Targets, exponents: tuple[float, ...]
) -> dict[str, Array]:
    """The paper's comparison of logarithms after cosine blurs; and where the lights are."""
    ambient, light_map = jnp.exp(lighting.ambient) * targets.valid, jnp.exp(lighting.light_map)
    predicted = jnp.stack([ambient, ambient + light_map])
    true = jnp.stack([targets.ambient, targets.ambient + targets.light_map])
    errors = jnp.zeros(2)
    for exponent in exponents:
        height = min(ambient.shape[1], 8 if exponent <= 1 else 16 if exponent <= 20 else 32)
        logs = jnp.log(cosine_blur(jnp.stack([predicted, true]), exponent, height) + 0.01)
        error = _log_error(logs[0] - logs[1])[..., None]
        errors += flux(error).mean(axis=(1, 2)) / (4 * jnp.pi * len(exponents))
    # A regression alone spreads an uncertain light too thin to be found again.
    places = _cross_entropy(jnp.log(luminance(light_map) + 1e-9), targets.light_places)
    return {"ambient": errors[0], "radiance": errors[1], "light_places": places.mean()}


def sun_losses(lighting: Lighting, targets: Targets) -> dict[str, Array]:
    sun, has_sun = targets.sun, targets.has_sun
    sigma_error = jnp.abs(lighting.sun_sigma - jnp.log(sun.sigma + 1e-6))
    flux_error = _log_error(lighting.sun_flux - jnp.log(sun.flux + 1e-3))
    return {
        "sun_presence": optax.sigmoid_binary_cross_entropy(lighting.sun_presence, has_sun).mean(),
        "sun_place": mean_where(place_error(lighting.sun_density, sun.direction), has_sun),
        "sun_flux": mean_where(flux_error + 0.2 * sigma_error, has_sun),
    }


def place_error(logits: Float[Array, "B h w"], direction: Float[Array, "B 3"]) -> Array:
    tolerance = jnp.full(len(direction), TOLERANCE)
    return _cross_entropy(logits, lobes(direction, tolerance, logits.shape[1]))


def camera_losses(estimated: Camera, field: Array, true: Camera) -> dict[str, Array]:
    """Degrees, and the error of each patch's own view of the perspective."""
    field_error = jnp.abs(field - jax.vmap(perspective_field)(true))
    return {
        "fov": jnp.abs(estimated.fov_deg - true.fov_deg).mean(),
        "pitch": jnp.abs(estimated.pitch_deg - true.pitch_deg).mean(),
        "roll": jnp.abs(estimated.roll_deg - true.roll_deg).mean(),
        "perspective": field_error.mean(),
    }


def mean_where(values: Array, is_counted: Array) -> Array:
    return jnp.sum(jnp.where(is_counted, values, 0)) / jnp.maximum(is_counted.sum(), 1)


def _log_error(difference: Float[Array, "*b 3"]) -> Float[Array, " *b"]:
    brightness = difference.mean(axis=-1, keepdims=True)
    return jnp.abs(brightness[..., 0]) + COLOR_WEIGHT * jnp.abs(difference - brightness).mean(-1)


def _cross_entropy(logits: Float[Array, "B h w"], density: Float[Array, "B h w"]) -> Array:
    """Over directions, in nats beyond a uniform guess; weighted by the density's total."""
    area = solid_angles(logits.shape[1])[..., 0]
    total = jax.nn.logsumexp(logits, axis=(1, 2), b=area / (4 * jnp.pi), keepdims=True)
    return -jnp.sum(density * area * (logits - total), axis=(1, 2))
