"""From the predictor's maps to lights that do not paint over the photo."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import (
    directions,
    flux,
    luminance,
    normalize,
    solid_angles,
)
from everlight_jax.inference.promises import keep_off_photo
from everlight_jax.legacy.ambient import anchor, tint_ground
from everlight_jax.legacy.meter import Reading
from everlight_jax.legacy.metering import agree_on_incident, agree_on_sun, expose
from everlight_jax.legacy.predictor import Lighting
from everlight_jax.legacy.survey import from_log_opponents
from everlight_jax.lights.fit import FitSettings, fit_lights
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.encoding import CLIPPED, split_alpha, white_point

VIEW_HEIGHT = 256  # Of the warped photo: fine enough to show a sun's clipped disc.
# The light map is smooth where the predictor is unsure, and real lamps and windows are not.
FIT = FitSettings(max_lights=6, max_sigma=0.3, saddle=1.0, steps=0)
FAINT = 0.02  # A light below this share of all the flux stays in the ambient light.
WIDEST_SUN = 0.02
SPILL: dict[str, Any] = {"share": 0.012, "narrowing": 0.7, "rounds": 3, "narrowest": 0.04}


def place_lights(
    lighting: Lighting,
    level: Array,
    view: Float[Array, "H W 4"],
    sun_head: bool,
    told: Array,
    reading: Reading | None,
    foreground: Float[Array, "h w 1"],
) -> tuple[Lights, Float[Array, "h w 3"], Lights]:
    """The lights, the ambient light and the sun, in the photo's units."""
    color, coverage = split_alpha(view)
    is_shown = color.max(axis=-1, keepdims=True) < CLIPPED * white_point(color, coverage)
    shown = coverage * is_shown  # Where the photo proves that there is no light.

    ambient, light_map = level * jnp.exp(lighting.ambient), level * jnp.exp(lighting.light_map)
    lights = fit_lights(light_map * jnp.maximum(1 - resize_map(shown, len(light_map)), 0), FIT)
    lighting = agree_on_sun(lighting, reading) if reading else lighting
    sun = _sun(lighting, level * sun_head, shown)
    if sun_head:
        is_out = jnp.where(jnp.isnan(told), lighting.sun_presence > 0, told)
        shining = Lights(sun.direction, sun.sigma, sun.color * is_out)
        lights = jax.tree.map(lambda *fields: jnp.concatenate(fields), shining, lights)

    strengths = luminance(lights.flux)
    is_faint = (strengths < FAINT * (strengths.sum() + luminance(flux(ambient))))[:, None]
    faint = Lights.from_flux(lights.direction, 2 * lights.sigma, lights.flux * is_faint)
    ambient += render_lights(faint, len(ambient))
    lights = Lights(lights.direction, lights.sigma, lights.color * ~is_faint)
    seen, coarse = (resize_map(each, len(ambient)) for each in (color * shown, shown))
    ambient = tint_ground(ambient, seen, coarse, 1 - foreground)
    if reading is None:
        lights = keep_off_photo(lights, color, shown, **SPILL)
    else:
        wanted = agree_on_incident(lights, ambient, level * from_log_opponents(reading.incident))
        lights, ambient = expose(lights, ambient, wanted, share=1.0)
        # What the lights lose in keeping off the photo still reaches the scene from somewhere.
        lights, ambient = expose(
            keep_off_photo(lights, color, shown, **SPILL), ambient, wanted, share=0.0
        )
    return lights.brightest_first(), anchor(ambient, lights, seen, coarse, 1 - foreground), sun


def sun_direction(density: Float[Array, "h w 1"], allowed: Float[Array, "H W 1"]) -> Array:
    """The centre of the likeliest cluster of directions, to within a texel of `allowed`."""
    density = upsample_map(density - density.max(), len(allowed))
    probability = jnp.exp(density) * (allowed + 1e-9)
    coarse = cosine_blur(resize_map(probability, 16), 12)
    direction = directions(16).reshape(-1, 3)[jnp.argmax(coarse)]
    grid, mass = directions(len(allowed)), probability * solid_angles(len(allowed))
    for bandwidth in (0.45, 0.35):  # Mean shift.
        cosine = jnp.sum(grid * direction, axis=-1, keepdims=True)
        pull = jnp.sum(mass * jnp.exp((cosine - 1) / bandwidth**2) * grid, axis=(0, 1))
        direction = normalize(pull / (jnp.abs(pull).max() + 1e-30))
    # Move to the nearest place with room for the disc, or failing that for its centre.
    room = jax.lax.reduce_window(allowed[..., 0], 1.0, jax.lax.min, (5, 5), (1, 1), "SAME")
    distance = jnp.linalg.norm(grid - direction, axis=-1)
    cost = distance + 0.15 * (room < 0.99) + 4 * (allowed[..., 0] < 0.99)
    nearest = grid.reshape(-1, 3)[jnp.argmin(cost)]
    return jnp.where(cost.min() < jnp.pi / len(allowed), direction, nearest)


def _sun(lighting: Lighting, level: Array, shown: Array) -> Lights:
    direction = sun_direction(lighting.sun_density[..., None], jnp.maximum(1 - shown, 0))
    strength = level * jnp.exp(lighting.sun_flux)
    sigma = jnp.minimum(jnp.exp(lighting.sun_sigma), WIDEST_SUN)
    return Lights.from_flux(direction[None], sigma[None], strength[None])
