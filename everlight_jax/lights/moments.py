"""Patches of light summed up by flux, centroid and spread, and the rule that fuses them.

A lobe with a patch's moments gives nearly the patch's irradiance, and moments add up exactly. So
texels pool into cells, cells into components and components into lights, and no flux is lost.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int

from everlight_jax.backend import computed_once, on_cpu
from everlight_jax.geometry.sphere import EXACT, directions, normalize, solid_angles
from everlight_jax.lights.gaussians import Lights

# Less flux than this is none. The fit scales a map to a mean of one first.
NO_FLUX = 1e-12
# In fusing, lobes count as at least this wide: no shadow tells narrower ones apart.
SHARP_ENOUGH = 0.02
# Two lights overlap if fusing costs less than this for each unit of the fainter one's flux.
# Equal lobes then overlap when they are within 1.7σ, and have a single peak between them.
OVERLAP = 0.6


@struct.dataclass
class Moments:
    flux: Float[Array, "*b 3"]
    centroid: Float[Array, "*b 3"]  # The mean direction, which is shorter the wider the patch.
    spread: Float[Array, " *b"]  # The mean squared distance from it: 1 − ‖centroid‖², but precise.

    @classmethod
    def of_map(cls, light_map: Float[Array, "H W 3"]) -> "Moments":
        height = len(light_map)
        return cls(
            light_map * solid_angles(height), directions(height), jnp.zeros(light_map.shape[:2])
        )

    @classmethod
    def of_lights(cls, lights: Lights) -> "Moments":
        variance = lights.sigma**2
        tail = jnp.exp(-2 / variance)
        shortfall = variance - 2 * tail / (1 - tail)
        centroid = normalize(lights.direction) * (1 - shortfall)[..., None]
        return cls(lights.flux, centroid, shortfall * (2 - shortfall))

    @property
    def weight(self) -> Float[Array, " *b"]:
        # Not luminance: a blue sky's light counts in its channel as much as a green one's.
        return (self.flux[..., 0] + self.flux[..., 1] + self.flux[..., 2]) / 3

    def lights(self, min_sigma: float, max_sigma: float) -> Lights:
        """The lobes with these moments, by Banerjee et al.'s (2005) estimate of concentration."""
        length = jnp.sqrt(jnp.maximum(1 - self.spread, 1e-6))
        variance = self.spread / (length * (2 + self.spread))
        sigma = jnp.sqrt(jnp.clip(variance, min_sigma**2, max_sigma**2))
        # Empty slots, and light that is the same all round, point up.
        aimless = jnp.sum(self.centroid**2, axis=-1, keepdims=True) < 1e-10
        direction = normalize(jnp.where(aimless, jnp.array([0.0, 1.0, 0.0]), self.centroid))
        return Lights.from_flux(direction, sigma, self.flux)

    def pool_blocks(self, height: int) -> "Moments":
        """Pools a map's moments into square blocks, `height` rows of them."""
        factor = len(self.flux) // height
        if factor == 1:
            return self

        def total(values: Array) -> Array:
            values = computed_once(values)
            if factor == 2 and on_cpu():  # Where slices are faster than so short a reduction.
                rows = values[::2] + values[1::2]
                return rows[:, ::2] + rows[:, 1::2]
            rows = values.reshape(height, factor, *values.shape[1:]).sum(1)
            return rows.reshape(height, 2 * height, factor, *values.shape[2:]).sum(2)

        return self._pool(total, lambda pooled: pooled.repeat(factor, 0).repeat(factor, 1))

    def pool_groups(self, group: Int[Array, " *b"], count: int) -> "Moments":
        """Pools the patches that share a number in `group` into `count` patches."""
        # A product, because a scatter on a GPU adds in a different order each time.
        members = jax.nn.one_hot(group, count, axis=0)
        return self._pool(
            lambda values: jnp.tensordot(members, values, group.ndim, precision=EXACT),
            lambda pooled: pooled[group],
        )

    def _pool(
        self, total: Callable[[Array], Array], hand_back: Callable[[Array], Array]
    ) -> "Moments":
        own, flux = self.weight, total(self.flux)
        weight = jnp.maximum(flux.mean(-1), NO_FLUX)
        centroid = total(own[..., None] * self.centroid) / weight[..., None]
        spread = self.spread + squared_distance(self.centroid, hand_back(centroid))
        return Moments(flux, centroid, total(own * spread) / weight)


def squared_distance(a: Float[Array, "*b 3"], b: Float[Array, "*b 3"]) -> Float[Array, " *b"]:
    x, y, z = ((a[..., axis] - b[..., axis]) ** 2 for axis in range(3))
    return x + y + z


def fuse(patches: Moments, limit: ArrayLike, negligible: ArrayLike) -> Moments:
    """Non-maximal suppression: the fainter of two lights gives its flux and its slot to the other.

    Pairs fuse, cheapest first, while there are more than `limit` lights, while two overlap, or
    while the cost is `negligible`. The paper does not give its rule.
    """
    count = len(patches.flux)

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        owner = state[0]
        pooled = jax.lax.stop_gradient(patches).pool_groups(owner, count)
        weight, cost = pooled.weight, _fusion_cost(pooled)
        lit = weight > NO_FLUX
        cheap = cost < negligible + OVERLAP * jnp.minimum(weight[:, None], weight)
        allowed = lit[:, None] & lit & ~jnp.eye(count, dtype=bool) & (cheap | (lit.sum() > limit))
        allowed &= weight[:, None] >= weight
        brighter, fainter = jnp.divmod(jnp.argmin(jnp.where(allowed, cost, jnp.inf)), count)
        return jnp.where(allowed.any() & (owner == fainter), brighter, owner), allowed.any()

    start = jnp.arange(count), jnp.array(True)
    # Only the choice of pairs is in the loop, so gradients need not go through it.
    owner, _ = jax.lax.while_loop(lambda state: state[1], advance, start)
    return patches.pool_groups(owner, count)


def _fusion_cost(patches: Moments) -> Float[Array, "K K"]:
    """Runnalls' (2007) bound on what fusing a pair loses. Widening a sharp light costs most."""
    weight = jnp.maximum(patches.weight, NO_FLUX)
    spread = patches.spread + 2 * SHARP_ENOUGH**2
    share = weight[:, None] / (weight[:, None] + weight)
    apart = squared_distance(patches.centroid[:, None], patches.centroid)
    fused = share * spread[:, None] + share.T * spread + share * share.T * apart
    loss = weight[:, None] * jnp.log(fused / spread[:, None])
    return loss + loss.T
