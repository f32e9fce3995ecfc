"""The losses of `base`'s predictor. Each is a mean over the examples that can teach it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.sphere import (
    angle_between,
    angles_from_direction,
    directions,
    flux,
    luminance,
)
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.base.features import CLIPPED_SHARE
from everlight_jax.models.base.guide import find_sun
from everlight_jax.models.base.patch_reader import Reading, perspective_field
from everlight_jax.models.base.predictor import MAP_HEIGHT, Lighting
from everlight_jax.training.base.examples import Examples

Terms = dict[str, Array]
COLOR_WEIGHT = 3.0  # Errors of colour are small beside those of brightness, and as visible.


class Targets(NamedTuple):
    light_map: Float[Array, "*b h w 3"]  # The lights out of view, but for the sun.
    known_lights: Float[Array, "*b h w 3"]  # Those in view, which other heads find.
    has_sun: Bool[Array, " *b"]
    sun: Lights  # With no axis of slots.
    sun_cells: Float[Array, "*b n n"]  # Where it shows, summing to one; or zero.


def make_targets(example: Examples) -> Targets:
    """For one example."""
    lights, camera = example.lights, example.camera
    is_sun = find_sun(example.residual, lights, example.outdoor)
    in_view = camera.project(lights.direction)[2]

    def drawn(chosen: Array) -> Array:
        some = Lights(lights.direction, lights.sigma, lights.color * chosen[:, None])
        return render_lights(some, MAP_HEIGHT)

    sun = jax.tree.map(lambda field: field[jnp.argmax(is_sun)], lights)
    (u, v, is_framed), size = camera.project(sun.direction), len(example.clipped_off)
    places = jnp.arange(size) + 0.5
    blob = jnp.exp(-((places - u * size) ** 2 + (places[:, None] - v * size) ** 2) / (2 * 0.7**2))
    # A prop or a turned backdrop may hide it.
    blob *= is_framed & is_sun.any() & (example.clipped_off > 0.1 * example.clipped_off.max())
    blob *= (blob.sum() > 0.5) & (example.clipped_off.max() > 3)
    lamps, seen = drawn(~is_sun & ~in_view), drawn(~is_sun & in_view)
    return Targets(lamps, seen, is_sun.any(), sun, blob / (blob.sum() + 1e-9))


def lighting_losses(
    lighting: Lighting, examples: Examples, targets: Targets, lifted_weight: float
) -> Terms:
    """The paper's comparison of logarithms after cosine blurs, and the sun's own terms.

    A lifted panorama's lights are too weak, and it seldom has its sun, so it teaches no amounts.
    """
    is_measured = ~examples.lifted
    trust = jnp.where(is_measured, 1, lifted_weight)
    sun, has_sun = targets.sun, targets.has_sun & is_measured

    true_sun = _wide(sun.direction, sun.flux * targets.has_sun[:, None])
    true = examples.residual + targets.light_map + targets.known_lights + true_sun
    ambient = lighting.ambient * examples.valid
    # With the sun's true place, since the place has a loss of its own.
    predicted_sun = _wide(sun.direction, lighting.sun_flux * targets.has_sun[:, None])
    predicted = ambient + lighting.light_map + targets.known_lights + predicted_sun

    pair = jnp.stack([predicted, true])
    amount, color = _log_errors(*_from_above(pair))
    shading = cosine_blur(luminance(pair)[..., None], 3, 8)
    shading /= flux(shading)[..., None, None, :] / (4 * jnp.pi) + 1e-6
    ambient_amount, ambient_color = _log_errors(ambient + 0.01, examples.residual + 0.01)
    places = luminance(targets.light_map)[..., None] / luminance(flux(true))[:, None, None, None]
    density = luminance(lighting.light_map)[..., None]
    surprise = -jnp.log(4 * jnp.pi * density / flux(density)[:, None, None] + 1e-9)
    lamp_errors = _log_errors(
        *(
            flux(each + 0.1 * examples.residual + 1e-3)
            for each in (lighting.light_map, targets.light_map)
        )
    )
    sun_amount, sun_color = _log_errors(lighting.sun_flux, sun.flux + 1e-3)
    sun_width = jnp.abs(jnp.log(lighting.sun_sigma / (sun.sigma + 1e-6)))
    brightness = luminance(true)[..., None]
    side = flux(brightness * directions(MAP_HEIGHT)) / (flux(brightness) + 1e-6)
    miss = jnp.sqrt(jnp.sum((lighting.side - side)[:, ::2] ** 2, axis=-1) + 0.2**2)
    rise = jnp.radians(lighting.sun_elevation_deg - angles_from_direction(sun.direction)[1])
    cross_entropy = optax.sigmoid_binary_cross_entropy
    return {
        "exposure": mean_where(amount, is_measured),
        "color": mean_where(color, trust),
        "shading": mean_where(jnp.sqrt(_average(jnp.diff(shading, axis=0)[0] ** 2) + 1e-3), trust),
        "ambient": mean_where(_average((ambient_amount + ambient_color)[..., None]), trust),
        "light_places": mean_where(flux(places * surprise)[:, 0], trust),
        "light_amount": mean_where(lamp_errors[0] + lamp_errors[1], is_measured),
        "outdoor": mean_where(
            cross_entropy(lighting.outdoor, examples.outdoor == 1), examples.outdoor >= 0
        ),
        "sun_presence": mean_where(
            cross_entropy(lighting.sun_presence, targets.has_sun),
            is_measured | (examples.outdoor == 0),
        ),
        "side": mean_where(miss, trust),
        "sun_elevation": mean_where(jnp.hypot(rise, 0.1), targets.has_sun * trust),
        "sun_flux": mean_where(sun_amount + sun_color + 0.2 * sun_width, has_sun),
    }


def reading_losses(reading: Reading, examples: Examples, targets: Targets) -> Terms:
    camera, true, grid = reading.camera, examples.camera, reading.perspective.shape[1]
    field = jax.vmap(perspective_field, (0, None))(true, grid)
    is_measured, sun_in_view = ~examples.lifted, targets.sun_cells.sum(axis=(1, 2))

    logits = jnp.pad(reading.sun_cells.reshape(len(field), -1), ((0, 0), (0, 1)))
    labels = jnp.concatenate(
        [targets.sun_cells.reshape(len(field), -1), 1 - sun_in_view[:, None]], axis=-1
    )
    surprise = -jnp.sum(labels * jnp.maximum(jax.nn.log_softmax(logits), -20), axis=-1)
    clipped = examples.features.cells[..., CLIPPED_SHARE].astype(jnp.float32)
    lost = jnp.stack([clipped * jnp.exp(reading.clipped_off), examples.clipped_off])
    by_cell = jnp.abs(jnp.diff(jnp.log(lost + 0.5), axis=0)[0]) * (clipped > 0)
    in_all = jnp.abs(jnp.diff(jnp.log(lost.mean(axis=(2, 3)) + 0.1), axis=0)[0])
    by_cell = by_cell.sum(axis=(1, 2)) / (jnp.sum(clipped > 0, axis=(1, 2)) + 5)
    return {
        "fov": jnp.abs(jnp.log(camera.fov_deg / true.fov_deg)).mean(),
        "pitch": jnp.abs(camera.pitch_deg - true.pitch_deg).mean(),
        "roll": jnp.abs(camera.roll_deg - true.roll_deg).mean(),
        "perspective": jnp.abs(reading.perspective - field).mean(),
        "sun_in_view": mean_where(surprise, is_measured | (examples.outdoor == 0)),
        "clipped_off": mean_where(by_cell + in_all, is_measured & (sun_in_view < 0.5)),
    }


def sun_angle(lighting: Lighting, targets: Targets) -> Array:
    """In degrees, for validation."""
    angle = angle_between(lighting.sun_direction, targets.sun.direction)
    return mean_where(angle, targets.has_sun)


def mean_where(values: Array, weight: Array) -> Array:
    return jnp.sum(values * weight) / (jnp.sum(weight) + 1e-3)


def _average(envmap: Float[Array, "B h w 1"]) -> Float[Array, " B"]:
    return flux(envmap)[:, 0] / (4 * jnp.pi)


def _wide(direction: Float[Array, "B 3"], strength: Float[Array, "B 3"]) -> Array:
    lights = Lights.from_flux(
        direction[:, None], jnp.full((len(strength), 1), 0.1), strength[:, None]
    )
    return jax.vmap(render_lights, (0, None))(lights, MAP_HEIGHT)


def _from_above(envmap: Float[Array, "*b h w 3"]) -> Float[Array, "*b 3"]:
    """What lights things on a floor: its irradiance, and a little from the horizon."""
    return flux(envmap * jnp.maximum(0.1 + 0.9 * directions(MAP_HEIGHT)[..., 1:2], 0)) + 1e-3


def _log_errors(predicted: Array, true: Array) -> tuple[Array, Array]:
    """Of brightness and of colour. Both are smooth at zero, where a ridge penalty needs them so."""
    difference = jnp.log(predicted / true)
    brightness = difference.mean(axis=-1, keepdims=True)
    color = COLOR_WEIGHT**2 * jnp.mean((difference - brightness) ** 2, axis=-1)
    return jnp.sqrt(brightness[..., 0] ** 2 + 0.2**2), jnp.sqrt(color + 0.1**2)
