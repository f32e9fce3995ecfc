"""A map's main light: where it is, and how much of the flux it holds."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.evaluation.metrics import stops_apart
from everlight_jax.geometry.blur import cosine_blur_matrix
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import (
    EXACT,
    angle_between,
    directions,
    flux,
    luminance,
    normalize,
    solid_angles,
)

BLUR_EXPONENT, SEARCH_DEG, SUN_DEG = 80, 9.0, 5.0
# Shares of all flux within SUN_DEG of the peak. A scene between the two is neither.
SUNNY, SUNLESS = 0.25, 0.05
_COARSE, _FINE = 32, 256
_BAND = 2 * int((SEARCH_DEG + SUN_DEG) / 180 * _FINE + 2)


class MainLight(NamedTuple):
    direction: Float[Array, "3"]
    flux: Float[Array, ""]  # Of luminance, within 5° of the direction.
    share: Float[Array, ""]  # That flux, over the whole map's.


def peak_blur() -> Float[Array, "n n"]:
    return cosine_blur_matrix(_COARSE, _COARSE, BLUR_EXPONENT)


def find_main_light(envmap: Float[Array, "H W 3"], blur: Float[Array, "n n"]) -> MainLight:
    """Finds the peak of the blurred map, then the centroid of the brightest texels near it."""
    fine = resize_map(luminance(envmap)[..., None], _FINE)
    coarse = resize_map(fine, _COARSE)
    index = jnp.argmax(jnp.matmul(blur, coarse.ravel(), precision=EXACT))
    peak = directions(_COARSE).reshape(-1, 3)[index]

    # Only a band of rows around the peak can matter.
    middle = (index // (2 * _COARSE) + 0.5) * _FINE / _COARSE
    top = jnp.clip(middle.astype(int) - _BAND // 2, 0, _FINE - _BAND)
    band, grid, area = (
        jax.lax.dynamic_slice_in_dim(each, top, _BAND)
        for each in (fine, directions(_FINE), solid_angles(_FINE))
    )

    def within(centre: Array, degrees: float) -> Array:
        inside = jnp.sum(grid * centre, axis=-1, keepdims=True) > np.cos(np.radians(degrees))
        return jnp.where(inside, band, 0)

    near = within(peak, SEARCH_DEG)
    brightest = jnp.where(near >= near.max() / 2, near, 0) / jnp.maximum(near.max(), 1e-30)
    centroid = jnp.sum(brightest * area * grid, axis=(0, 1))
    direction = jnp.where(near.max() > 0, normalize(centroid), peak)
    held = jnp.sum(within(direction, SUN_DEG) * area)
    return MainLight(direction, held, held / jnp.maximum(flux(coarse)[0], 1e-30))


def main_light_errors(truth: MainLight, prediction: MainLight, outdoor: Array) -> dict[str, Array]:
    """A measure that does not apply to this scene is NaN."""
    angle = angle_between(truth.direction, prediction.direction)
    sunny, sunless = outdoor & (truth.share > SUNNY), outdoor & (truth.share < SUNLESS)
    has_sun = (prediction.share > SUNNY).astype(float)
    return {
        "light_direction_deg": angle,
        "sun_direction_deg": jnp.where(sunny, angle, jnp.nan),
        "sun_strength_stops": jnp.where(sunny, stops_apart(truth.flux, prediction.flux), jnp.nan),
        "sun_found": jnp.where(sunny, has_sun, jnp.nan),
        "sun_invented": jnp.where(sunless, has_sun, jnp.nan),
    }
