"""Deciding on the sun: whether there is one and where, from the photo and from what is told."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import (
    angles_from_direction,
    direction_from_angles,
    directions,
    normalize,
)
from everlight_jax.inference.types import SunHint
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.base.predictor import Lighting


@dataclasses.dataclass(frozen=True)
class SunRules:
    chance: float  # There is a sun if it is likelier than this.
    lowest_deg: float  # Its least elevation out of view. Told of a lower one, there is no sun.
    margin_deg: float  # How far from the frame it is put if it would be in view but is not seen.
    doubt_sigma: float  # A sun that is not likely enough joins the light map, this wide.


class Sun(NamedTuple):
    light: Lights  # One slot, which is filled even if the sun is absent.
    is_present: Bool[Array, ""]
    is_in_view: Bool[Array, ""]
    doubt: Lights  # What it adds to the mean light if it is absent.


def decide_sun(
    lighting: Lighting, cells: Float[Array, "n n"], camera: Camera, hint: SunHint, rules: SunRules
) -> Sun:
    """`cells` are the logits that it is in view, against zero for its not being so."""
    is_in_view = jax.nn.logsumexp(cells) > 0
    chance = jnp.where(is_in_view, 1, jax.nn.sigmoid(lighting.sun_presence))
    chance = jnp.where((hint.elevation_deg < rules.lowest_deg) & ~is_in_view, 0, chance)
    chance = jnp.where(jnp.isnan(hint.presence), chance, hint.presence)
    is_present = chance > rules.chance

    azimuth, elevation = angles_from_direction(lighting.side)[0], lighting.sun_elevation_deg
    is_told = jnp.asarray(hint.elevation_deg) >= rules.lowest_deg
    elevation = jnp.clip(jnp.where(is_told, hint.elevation_deg, elevation), rules.lowest_deg, 90)
    unseen = _out_of_frame(azimuth, elevation, is_told, camera, rules)
    direction = jnp.where(is_in_view, _likeliest_ray(cells, camera), unseen)[None]

    strength = lighting.sun_flux[None]
    doubted = strength * chance
    return Sun(
        Lights.from_flux(direction, lighting.sun_sigma[None], strength),
        *(is_present, is_in_view & is_present),
        Lights.from_flux(direction, jnp.full(1, rules.doubt_sigma), doubted),
    )


def _likeliest_ray(cells: Array, camera: Camera) -> Array:
    """The mean around the likeliest cell, which is finer than a cell."""
    size = len(cells)
    row, column = jnp.divmod(jnp.argmax(cells), size)
    places = jnp.arange(size)
    is_near = (jnp.abs(places - row)[:, None] <= 3) & (jnp.abs(places - column) <= 3)
    weights = jnp.exp(cells - cells.max()) * is_near
    return normalize(jnp.sum(weights[..., None] * camera.rays(size, size), axis=(0, 1)))


def _out_of_frame(
    azimuth: Array, elevation: Array, is_level_known: Array, camera: Camera, rules: SunRules
) -> Array:
    """The nearest direction above the horizon that the photo does not show."""
    wider = camera._replace(fov_deg=jnp.minimum(camera.fov_deg + 2 * rules.margin_deg, 179))
    wanted = direction_from_angles(azimuth, elevation)
    around = direction_from_angles(jnp.linspace(-180, 180, 128), elevation)
    grid = jnp.where(is_level_known, around, directions(64)[:32]).reshape(-1, 3)
    closeness = jnp.where(wider.project(grid)[2], -2, jnp.sum(grid * wanted, axis=-1))
    return jnp.where(wider.project(wanted)[2], grid[jnp.argmax(closeness)], wanted)
