"""From a map to spherical gaussians (§4.2).

    threshold ─► take out the sun ─► blur ─► components ─► moments ─► fuse ─► SGD

Both functions are jitted, can be vmapped, and pass gradients to the map. Scaling a map scales its
lights and changes nothing else.
"""

import dataclasses
import functools
import math
from typing import Literal

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from everlight_jax.errors import UsageError
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import flux, luminance, solid_angles
from everlight_jax.lights.components import blur_across_seam, label_sources, sphere_percentile
from everlight_jax.lights.descent import (
    PROBE_HEIGHT,
    BlurredObjective,
    Objective,
    PixelObjective,
    descend,
)
from everlight_jax.lights.gaussians import Lights
from everlight_jax.lights.moments import NO_FLUX, Moments, fuse
from everlight_jax.lights.sun import SUN_MIN_HEIGHT, join_sun, split_sun

# Moments are taken on at most this many rows, and components are found on at most that many.
MAX_HEIGHT = 512
GRID_HEIGHT = 128
# Components too faint to be fused one by one are first pooled by these 2 × 4 parts of the sphere.
OCTANTS = 8


@dataclasses.dataclass(frozen=True)
class FitSettings:
    max_lights: int = 16
    percentile: float = 98.5  # Of luminance, by solid angle: where the residual ends.
    blur: float = 0.02  # Before components are found, in radians.
    saddle: float = 0.8  # Peaks are one source if the map between them stays above this share.
    negligible: float = 2e-3  # Lights fuse if it costs less than this share of all the light.
    max_sigma: float = 1.0
    steps: int = 30
    learning_rate: float = 1.0
    regularization: float = 1e-4
    # "moments" starts from each component's moments, keeps the sun apart and descends on blurred
    # maps. "paper" starts from each component's peak with σ = 0.45 and descends on texels.
    method: Literal["moments", "paper"] = "moments"

    def __post_init__(self) -> None:
        if self.max_lights < 1 or self.steps < 0 or not self.max_sigma > 0:
            raise UsageError("a fit needs max_lights ≥ 1, steps ≥ 0 and max_sigma > 0")
        if not 0 <= self.percentile <= 99.5:
            raise UsageError(f"the percentile must be from 0 to 99.5, not {self.percentile:g}")


DEFAULT = FitSettings()
# As printed. The paper gives no step count, nor a size for its blur of 3 texels: here, 256 rows.
PAPER = FitSettings(
    blur=3 * math.pi / 256,
    saddle=0.0,
    negligible=0.0,
    steps=500,
    learning_rate=5e-4,
    regularization=1.0,
    method="paper",
)
PRESETS = {"default": DEFAULT, "paper": PAPER}


@struct.dataclass
class Fit:
    lights: Lights  # `max_lights` slots, brightest first; the unused ones are empty.
    threshold: Float[Array, " *b"]  # t. The lights stand for max(E − t, 0).

    def residual(self, envmap: Float[Array, "*b H W 3"]) -> Float[Array, "*b H W 3"]:
        return jnp.clip(envmap, 0, self.threshold[..., None, None, None])


@functools.partial(jax.jit, static_argnames="settings")
def fit_panorama(envmap: Float[Array, "H W 3"], settings: FitSettings = DEFAULT) -> Fit:
    """Splits a finite panorama at a percentile and fits lights to what lies above it."""
    envmap = jnp.where(envmap > 0, envmap, 0).astype(jnp.float32)
    stride = max(len(envmap) // MAX_HEIGHT, 1)
    # Of the map itself. The paper blurs it first, and then a sun's blur can decide the threshold.
    threshold = sphere_percentile(luminance(envmap[::stride, ::stride]), settings.percentile)
    # A grey texel's luminance may round to just below its channels. That is not a light.
    light_map = jnp.where(envmap > threshold * (1 + 1e-5), envmap - threshold, 0)
    return Fit(fit_lights(light_map, settings), threshold)


@functools.partial(jax.jit, static_argnames="settings")
def fit_lights(light_map: Float[Array, "H W 3"], settings: FitSettings = DEFAULT) -> Lights:
    """Lights that hold the whole flux of a non-negative map, in the slots of `Fit.lights`."""
    # A power of two, so that texels pool into blocks.
    height = min(max(2 ** math.ceil(math.log2(len(light_map))), PROBE_HEIGHT), MAX_HEIGHT)
    # A texel has a width of its own, 1/√12 of its side.
    sigma_range = min(0.29 * math.pi / height, settings.max_sigma), settings.max_sigma
    light_map = resize_map(light_map.astype(jnp.float32), height)
    mean = jax.lax.stop_gradient(flux(light_map).mean() / (4 * math.pi))
    light_map = light_map / jnp.where(mean > 0, mean, 1)

    if settings.method == "paper":
        lights = _fit_as_printed(light_map, settings, sigma_range)
    elif height >= SUN_MIN_HEIGHT and settings.max_lights > 1:
        sun, rest = split_sun(light_map)
        limit = settings.max_lights - (sun.weight[0] > NO_FLUX)
        others = _fit_from_moments(rest, limit, settings, sigma_range)
        lights = join_sun(sun.lights(*sigma_range), others, settings.negligible)
    else:
        lights = _fit_from_moments(light_map, settings.max_lights, settings, sigma_range)
    lights = _brightest(lights, settings.max_lights)
    return Lights(lights.direction, lights.sigma, lights.color * mean)


def _fit_from_moments(
    light_map: Array, limit: Array | int, settings: FitSettings, sigma_range: tuple[float, float]
) -> Lights:
    height = min(len(light_map), GRID_HEIGHT)
    cells = Moments.of_map(light_map).pool_blocks(height)
    blurred = blur_across_seam(cells.weight / solid_angles(height)[..., 0], settings.blur)
    labels = label_sources(jax.lax.stop_gradient(blurred), 0.0, settings.saddle)
    patches = cells.pool_groups(*_rank_sources(labels, cells.weight, 3 * settings.max_lights))
    patches = fuse(patches, limit, settings.negligible * 4 * math.pi)
    lights = _brightest(patches.lights(*sigma_range), settings.max_lights)
    return _descend(lights, BlurredObjective(cells), settings, sigma_range)


def _fit_as_printed(
    light_map: Array, settings: FitSettings, sigma_range: tuple[float, float]
) -> Lights:
    light_map = resize_map(light_map, min(len(light_map), GRID_HEIGHT))
    # The paper gives no exposure. Its rate is stable when the brightest texel is one.
    peak = jax.lax.stop_gradient(jnp.maximum(light_map.max(), 1))
    light_map = light_map / peak
    cells = Moments.of_map(light_map)
    blurred = jax.lax.stop_gradient(blur_across_seam(luminance(light_map), settings.blur))
    labels = label_sources(
        blurred, sphere_percentile(blurred, settings.percentile), settings.saddle
    )
    group, count = _rank_sources(labels, cells.weight, 3 * settings.max_lights)
    peaks = jnp.zeros((count, 3)).at[group].max(light_map)
    centres = cells.pool_groups(group, count).lights(*sigma_range).direction
    start = Lights(centres, jnp.full(count, min(0.45, settings.max_sigma)), peaks)
    lights = fuse(Moments.of_lights(start), settings.max_lights, 0.0).lights(*sigma_range)
    lights = _brightest(lights, settings.max_lights)
    lights = _descend(lights, PixelObjective(light_map), settings, sigma_range)
    return Lights(lights.direction, lights.sigma, lights.color * peak)


def _rank_sources(
    labels: Int[Array, "H W"], weight: Float[Array, "H W"], count: int
) -> tuple[Int[Array, "H W"], int]:
    """Numbers the `count` brightest sources from 0, and the rest by octant; gives the total."""
    height, width = labels.shape
    count = min(count, labels.size)
    totals = jnp.zeros(labels.size).at[labels].add(jax.lax.stop_gradient(weight))
    _, brightest = jax.lax.top_k(totals, count)
    row, column = jnp.divmod(jnp.arange(labels.size), width)
    octant = row * 2 // height * 4 + column * 4 // width
    return (count + octant).at[brightest].set(jnp.arange(count))[labels], count + OCTANTS


def _descend(
    lights: Lights, objective: Objective, settings: FitSettings, sigma_range: tuple[float, float]
) -> Lights:
    if settings.steps == 0:
        return lights
    rates = settings.learning_rate, settings.regularization
    return descend(lights, objective, settings.steps, *rates, sigma_range)


def _brightest(lights: Lights, count: int) -> Lights:
    return jax.tree.map(lambda field: field[:count], lights.brightest_first())
