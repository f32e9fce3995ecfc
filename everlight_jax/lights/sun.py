"""Taking the sun out of a map before the other lights are fitted. The paper has no such step.

A sun shares its component with its aureole and with bright clouds. One lobe for all of them is too
wide to cast the sun's shadow.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.backend import computed_once
from everlight_jax.geometry.sphere import directions, solid_angles
from everlight_jax.lights.gaussians import Lights
from everlight_jax.lights.moments import NO_FLUX, Moments, squared_distance

# The widest lobe that counts as a sun, and how far from its centre a lens spreads it, in radians.
SUN_SIGMA = 0.02
SUN_RADIUS = 0.06
# A sun's peak is at least this many times as bright as the sky just outside that radius.
SUN_CONTRAST = 10
# A coarser map cannot tell a sun from the sky around it.
SUN_MIN_HEIGHT = 128


def split_sun(light_map: Float[Array, "H W 3"]) -> tuple[Moments, Float[Array, "H W 3"]]:
    """The sharp core of the brightest spot, as one patch, and the map without it.

    The patch is empty if that spot is no sun. Indoors, a bare bulb counts as one.
    """
    height = len(light_map)
    texel = np.pi / height
    brightness = computed_once((light_map[..., 0] + light_map[..., 1] + light_map[..., 2]) / 3)
    row = jnp.argmax(brightness.max(axis=1))
    column = jnp.argmax(brightness[row])
    # Whole rows, which serve at the seam and the poles too.
    rows = 2 * int(SUN_RADIUS / texel + 3) + 1
    top = jnp.clip(row - rows // 2, 0, height - rows)
    strip, grid, area = (
        jax.lax.dynamic_slice_in_dim(each, top, rows)
        for each in (light_map, directions(height), jnp.asarray(solid_angles(height)))
    )
    distance = squared_distance(grid, grid[row - top, column])[..., None]
    inside = distance <= SUN_RADIUS**2
    rim = area * (~inside & (distance <= (SUN_RADIUS + 1.5 * texel) ** 2))
    sky = jnp.sum(strip * rim, axis=(0, 1)) / rim.sum()
    core = jnp.maximum(strip - sky, 0) * inside
    nowhere = jnp.zeros(core.shape[:2], jnp.int32)
    sun = Moments(core * area, grid, nowhere.astype(jnp.float32)).pool_groups(nowhere, 1)
    found = (sun.spread[0] < 2 * SUN_SIGMA**2) & (
        brightness[row, column] > SUN_CONTRAST * sky.mean()
    )
    rest = jax.lax.dynamic_update_slice_in_dim(light_map, strip - found * core, top, axis=0)
    return Moments(sun.flux * found, sun.centroid, sun.spread), rest


def join_sun(sun: Lights, others: Lights, negligible: float) -> Lights:
    """The sun and the other lights together. It takes the flux of its glare and keeps its width."""
    glare = (others.sigma < SUN_RADIUS) & (
        squared_distance(others.direction, sun.direction) < (SUN_RADIUS / 2) ** 2
    )
    glare |= others.flux.sum() < negligible * sun.flux.sum()
    glare = (glare & (sun.flux.sum() > NO_FLUX))[:, None]
    sun = Lights.from_flux(sun.direction, sun.sigma, sun.flux + jnp.sum(others.flux * glare, 0))
    others = Lights(others.direction, others.sigma, others.color * ~glare)
    return jax.tree.map(lambda *fields: jnp.concatenate(fields), sun, others)
