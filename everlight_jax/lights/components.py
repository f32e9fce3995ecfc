"""Where a map's lights are: its percentiles, and connected components that wrap at the seam."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from everlight_jax.geometry.resize import apply_separable
from everlight_jax.geometry.sphere import solid_angles


def sphere_percentile(values: Float[Array, "H W"], percent: float) -> Float[Array, ""]:
    """The least of the non-negative `values` that `percent` of the sphere does not exceed."""
    area = solid_angles(len(values))[:, 0, 0]
    share = area / (area.sum() * values.shape[1])
    # Non-negative floats are in the order of their bits. Finding these is far quicker than a sort.
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), jnp.int32)

    def decide_bit(index: Array, found: Array) -> Array:
        trial = found | (1 << (30 - index))
        at_least = jnp.sum(jnp.sum(bits >= trial, axis=1) * share)
        return jnp.where(at_least > 1 - percent / 100, trial, found)

    matches = bits == jax.lax.fori_loop(0, 31, decide_bit, jnp.int32(0))
    # Reading the value from its texel lets the gradient through.
    row = jnp.argmax(matches.any(axis=1))
    return values[row, jnp.argmax(matches[row])]


def blur_across_seam(values: Float[Array, "H W"], sigma: float) -> Float[Array, "H W"]:
    """Blurs the map as an image, across the seam. `sigma` is in radians at the horizon."""
    height = len(values)

    def kernel(size: int) -> np.ndarray:
        apart = np.abs(np.arange(size)[:, None] - np.arange(size))
        sigmas = np.minimum(apart, 2 * height - apart) * np.pi / height / max(sigma, 1e-6)
        weights = np.exp(-(sigmas**2) / 2) * (sigmas <= 3)
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    return apply_separable(values[..., None], kernel(height), kernel(2 * height))[..., 0]


def connected_components(mask: Bool[Array, "H W"]) -> Int[Array, "H W"]:
    """Labels each texel with the last flat index in its component; outside `mask`, with its own."""

    def join(labels: Array) -> Array:
        around = _neighbours(jnp.where(mask, labels, -1)).max(axis=0)
        # Relabelling a whole tree through its root takes a few rounds, not one for each texel.
        parents = labels.ravel().at[labels].max(jnp.where(mask, around, -1))
        return parents[parents[labels]]

    return _until_unchanged(join, jnp.arange(mask.size).reshape(mask.shape))


def label_sources(
    brightness: Float[Array, "H W"], floor: ArrayLike, saddle: float
) -> Int[Array, "H W"]:
    """Gives each texel the label of the component that it reaches by climbing.

    Components lie above `floor`, as in the paper. Unlike the paper's, they also part where the map
    dips below `saddle` times the nearest peak, so that lamps on one bright wall stay apart.
    """
    index = jnp.arange(brightness.size).reshape(brightness.shape)
    steepest = jnp.argmax(_neighbours(brightness), axis=0)
    uphill = jnp.take_along_axis(_neighbours(index), steepest[None], axis=0)[0]
    peak = _until_unchanged(lambda reached: reached.ravel()[reached], uphill)
    mask = (brightness > floor) & (brightness >= saddle * brightness.ravel()[peak])
    return connected_components(mask).ravel()[peak]


def _neighbours(values: Array) -> Array:
    """`[9, H, W]`: each texel itself, first so that it wins ties, then the eight around it."""
    height, width = values.shape
    padded = jnp.pad(jnp.pad(values, ((0, 0), (1, 1)), "wrap"), ((1, 1), (0, 0)), "edge")
    return jnp.stack([padded[y : y + height, x : x + width] for y in (1, 0, 2) for x in (1, 0, 2)])


def _until_unchanged(update: Callable[[Array], Array], labels: Array) -> Array:
    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        updated = update(state[0])
        return updated, jnp.any(updated != state[0])

    return jax.lax.while_loop(lambda state: state[1], advance, (labels, jnp.array(True)))[0]
