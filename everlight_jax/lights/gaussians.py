"""Lights as spherical gaussians (Eq. 3): L(ω) = Σ c · exp((ω·ξ − 1) / σ²).

K is the number of slots. A slot whose colour is zero holds no light, which keeps shapes fixed.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.geometry.sphere import EXACT, directions, luminance, normalize, solid_angles
from everlight_jax.lights import edits

# The narrowest lobe that a map holds, in texels: below this its centroid snaps to the grid.
NARROWEST_LOBE = 0.5
# Past this many texels in all their maps, lights are drawn one by one to bound the memory.
TEXELS_AT_ONCE = 2**25


def lobe_solid_angle(sigma: ArrayLike) -> Array:
    """The flux of a lobe whose peak is one."""
    return -2 * jnp.pi * jnp.square(sigma) * jnp.expm1(-2 / jnp.square(sigma))


@struct.dataclass
class Lights:
    """K lights, as a pytree of float32 arrays with any leading axes. Edits take one set.

    Attributes:
        direction: ξ, a unit vector towards each light: +X right, +Y up, −Z ahead.
        sigma: σ, the bandwidth in radians. A small lobe falls to 61% at σ from its centre.
        color: c, the peak radiance in linear Rec.709 RGB, in the units of the photo or panorama.
    """

    direction: Float[Array, "*b K 3"]
    sigma: Float[Array, "*b K"]
    color: Float[Array, "*b K 3"]

    @classmethod
    def from_flux(cls, direction: Array, sigma: Array, flux: Array) -> "Lights":
        return cls(direction, sigma, flux / lobe_solid_angle(sigma)[..., None])

    @classmethod
    def of(cls, entries: Iterable[edits.Light] = ()) -> "Lights":
        """From lights in degrees, as `listed` returns them. No lights at all is valid."""
        return cls(*edits.as_arrays(entries))

    def __len__(self) -> int:
        return self.sigma.shape[-1]

    @property
    def flux(self) -> Float[Array, "*b K 3"]:
        """Each light's radiance integrated over the sphere."""
        return self.color * lobe_solid_angle(self.sigma)[..., None]

    def brightest_first(self) -> "Lights":
        """In order of falling flux, which puts empty slots last."""
        order = jnp.argsort(-luminance(self.flux))
        return Lights(
            jnp.take_along_axis(self.direction, order[..., None], axis=-2),
            jnp.take_along_axis(self.sigma, order, axis=-1),
            jnp.take_along_axis(self.color, order[..., None], axis=-2),
        )

    listed = edits.listed
    strengths = edits.strengths
    add = edits.add
    remove = edits.remove
    move = edits.move
    turn = edits.turn
    brighten = edits.brighten
    tint = edits.tint
    resize = edits.resize


def lobes(direction: Float[Array, "K 3"], sigma: Float[Array, " K"], height: int) -> Array:
    """A `[K, H, 2H]` map of unit flux for each light. A narrow lobe is widened to fit the grid."""
    sigma = jnp.maximum(sigma, NARROWEST_LOBE * jnp.pi / height)[:, None, None]
    grid, centre = directions(height), normalize(direction)[:, None, None]
    # Half the squared chord is 1 − ω·ξ, without the cancellation that ruins a sun in float32.
    chord = sum((grid[..., axis] - centre[..., axis]) ** 2 for axis in range(3))
    shape = jnp.exp(-chord / (2 * sigma**2))
    return shape / jnp.sum(shape * solid_angles(height)[..., 0], axis=(1, 2), keepdims=True)


def render_lights(lights: Lights, height: int) -> Float[Array, "*b H W 3"]:
    """The map of each set of lights. A light keeps its flux at any resolution."""
    if jnp.ndim(lights.sigma) > 1:
        return jax.vmap(lambda each: render_lights(each, height))(lights)
    if len(lights) * 2 * height**2 <= TEXELS_AT_ONCE:
        shapes = lobes(lights.direction, lights.sigma, height)
        return jnp.einsum("khw,kc->hwc", shapes, lights.flux, precision=EXACT)

    def add(envmap: Array, light: Lights) -> tuple[Array, None]:
        shape = lobes(light.direction[None], light.sigma[None], height)[0]
        return envmap + shape[..., None] * light.flux, None

    return jax.lax.scan(add, jnp.zeros((height, 2 * height, 3)), lights)[0]
