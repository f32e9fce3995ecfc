"""From a map to spherical gaussians (§4.2).

    threshold ─► take out the sun ─► blur ─► components ─► moments ─► fuse ─► SGD

The public functions are jitted, take any leading axes, and pass gradients to the map. Scaling a map
scales its lights and changes nothing else.
"""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int

from everlight_jax.errors import UsageError
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import flux, luminance, solid_angles
from everlight_jax.lights.components import blur_across_seam, label_sources, sphere_percentile
from everlight_jax.lights.descent import (
    PROBE_HEIGHT,
    BlurredObjective,
    Descent,
    PixelObjective,
    Stop,
    descend,
)
from everlight_jax.lights.edits import MAX_LIGHTS, check_range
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
    """Hashable, and plain JSON: `FitSettings(**dataclasses.asdict(settings))` is the same."""

    max_lights: int = 16  # The slots of the result. Further lights are fused with others.
    percentile: float = 98.5  # Of luminance, by solid angle: where the residual ends.
    blur: float = 0.02  # Before components are found, in radians.
    saddle: float = 0.8  # Peaks are one source if the map between them stays above this share.
    negligible: float = 2e-3  # Lights fuse if it costs less than this share of all the light.
    max_sigma: float = 1.0  # The widest lobe, in radians.
    steps: int = 30  # The most steps of SGD. With none, the lights are those that it starts from.
    learning_rate: float = 1.0  # Halved after each 20 steps without improvement.
    regularization: float = 1e-4  # The weight of Eq. 4's regulariser.
    # "moments" starts from each component's moments, keeps the sun apart and descends on blurred
    # maps. "paper" starts from each component's peak with σ = 0.45 and descends on texels.
    method: Literal["moments", "paper"] = "moments"
    halvings: int = 8  # The descent has converged when its rate has been halved this often.

    def __post_init__(self) -> None:
        if self.method not in ("moments", "paper"):
            raise UsageError(f"method is {self.method!r}; give 'moments' or 'paper'")
        for name, (lowest, highest) in _RANGES.items():
            value, is_count = getattr(self, name), isinstance(lowest, int)
            kind = numbers.Integral if is_count else numbers.Real
            if isinstance(value, bool) or not isinstance(value, kind):
                raise UsageError(f"{name} is {value!r}; give a {'whole ' * is_count}number")
            value = type(lowest)(value)  # JSON takes none of NumPy's numbers.
            check_range(name, value, lowest, highest)
            object.__setattr__(self, name, value)


_RANGES = {
    "max_lights": (1, MAX_LIGHTS),
    "percentile": (0.0, 99.5),
    "blur": (0.0, 1.0),
    "saddle": (0.0, 1.0),
    "negligible": (0.0, 1.0),
    "max_sigma": (1e-3, 10.0),
    "steps": (0, 100_000),
    "learning_rate": (1e-12, 1e6),
    "regularization": (0.0, 1e6),
    "halvings": (1, 100),
}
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
    """A fit's result. Each field has the leading axes of the map.

    Attributes:
        lights: `max_lights` slots, brightest first. The unused ones have a colour of zero.
        threshold: t. The lights stand for max(E − t, 0).
        loss: Eq. 4 at these lights, in the method's own form and whatever the map's scale. A sun
            that was taken out first has no part in it.
        steps: How many steps of SGD were taken.
        stop: Why no more were: a `Stop`, as an integer.
    """

    lights: Lights
    threshold: Float[Array, " *b"]
    loss: Float[ArrayLike, " *b"] = 0.0
    steps: Int[ArrayLike, " *b"] = 0
    stop: Int[ArrayLike, " *b"] = int(Stop.STEP_LIMIT)

    @property
    def reason(self) -> Stop:
        """`stop` by name, for one map and outside `jit`."""
        return Stop(jnp.asarray(self.stop).item())

    def residual(self, envmap: Float[Array, "*b H W 3"]) -> Float[Array, "*b H W 3"]:
        return jnp.clip(envmap, 0, self.threshold[..., None, None, None])


@functools.partial(jax.jit, static_argnames="settings")
def fit_panorama(envmap: Float[Array, "*b H W 3"], settings: FitSettings = DEFAULT) -> Fit:
    """Splits a finite panorama at a percentile and fits lights to what lies above it."""
    return _for_each_map(_fit_panorama, envmap, settings)


@functools.partial(jax.jit, static_argnames="settings")
def fit_light_map(light_map: Float[Array, "*b H W 3"], settings: FitSettings = DEFAULT) -> Fit:
    """Gives the whole flux of a map to lights: the threshold is zero."""
    return _for_each_map(_fit_light_map, light_map, settings)


@functools.partial(jax.jit, static_argnames="settings")
def fit_lights(light_map: Float[Array, "*b H W 3"], settings: FitSettings = DEFAULT) -> Lights:
    """The lights of `fit_light_map` alone."""
    return fit_light_map(light_map, settings).lights


def _for_each_map(
    fit: Callable[[Array, FitSettings], Fit], maps: Array, settings: FitSettings
) -> Fit:
    shape = jnp.shape(maps)
    if len(shape) < 3 or shape[-3] == 0 or shape[-2:] != (2 * shape[-3], 3):
        raise UsageError(f"the map's shape is {list(shape)}; give one of [..., H, 2H, 3]")
    if not isinstance(settings, FitSettings):
        raise UsageError(f"settings is {settings!r}; give a FitSettings")

    def one(envmap: Array) -> Fit:
        return fit(envmap, settings)

    each = one
    for _ in shape[:-3]:
        each = jax.vmap(each)
    return each(maps.astype(jnp.float32))


def _fit_panorama(envmap: Array, settings: FitSettings) -> Fit:
    envmap = jnp.where(envmap > 0, envmap, 0)
    stride = max(len(envmap) // MAX_HEIGHT, 1)
    # Of the map itself. The paper blurs it first, and then a sun's blur can decide the threshold.
    threshold = sphere_percentile(luminance(envmap[::stride, ::stride]), settings.percentile)
    # A grey texel's luminance may round to just below its channels. That is not a light.
    light_map = jnp.where(envmap > threshold * (1 + 1e-5), envmap - threshold, 0)
    return dataclasses.replace(_fit_light_map(light_map, settings), threshold=threshold)


def _fit_light_map(light_map: Array, settings: FitSettings) -> Fit:
    # A power of two, so that texels pool into blocks.
    height = min(max(2 ** math.ceil(math.log2(len(light_map))), PROBE_HEIGHT), MAX_HEIGHT)
    # A texel has a width of its own, 1/√12 of its side.
    sigma_range = min(0.29 * math.pi / height, settings.max_sigma), settings.max_sigma
    light_map = resize_map(jnp.where(light_map < 0, 0, light_map), height)
    mean = jax.lax.stop_gradient(flux(light_map).mean() / (4 * math.pi))
    light_map = light_map / jnp.where(mean > 0, mean, 1)

    if settings.method == "paper":
        lights, *progress = _fit_as_printed(light_map, settings, sigma_range)
    elif height >= SUN_MIN_HEIGHT and settings.max_lights > 1:
        sun, rest = split_sun(light_map)
        limit = settings.max_lights - (sun.weight[0] > NO_FLUX)
        others, *progress = _fit_from_moments(rest, limit, settings, sigma_range)
        lights = join_sun(sun.lights(*sigma_range), others, settings.negligible)
    else:
        lights, *progress = _fit_from_moments(light_map, settings.max_lights, settings, sigma_range)
    lights = _brightest(lights, settings.max_lights)
    return Fit(
        Lights(lights.direction, lights.sigma, lights.color * mean), jnp.zeros(()), *progress
    )


def _fit_from_moments(
    light_map: Array, limit: Array | int, settings: FitSettings, sigma_range: tuple[float, float]
) -> Descent:
    height = min(len(light_map), GRID_HEIGHT)
    cells = Moments.of_map(light_map).pool_blocks(height)
    blurred = blur_across_seam(cells.weight / solid_angles(height)[..., 0], settings.blur)
    labels = label_sources(jax.lax.stop_gradient(blurred), 0.0, settings.saddle)
    patches = cells.pool_groups(*_rank_sources(labels, cells.weight, 3 * settings.max_lights))
    patches = fuse(patches, limit, settings.negligible * 4 * math.pi)
    lights = _brightest(patches.lights(*sigma_range), settings.max_lights)
    return descend(lights, BlurredObjective(cells), settings, sigma_range)


def _fit_as_printed(
    light_map: Array, settings: FitSettings, sigma_range: tuple[float, float]
) -> Descent:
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
    found = descend(lights, PixelObjective(light_map), settings, sigma_range)
    return found._replace(lights=dataclasses.replace(found.lights, color=found.lights.color * peak))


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


def _brightest(lights: Lights, count: int) -> Lights:
    return jax.tree.map(lambda field: field[:count], lights.brightest_first())
