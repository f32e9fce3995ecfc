"""The cosine blur of Gardner et al. (2017), and the irradiance error that is defined by it."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import EXACT, directions, solid_angles


def cosine_blur_matrix(source: int, target: int, exponent: float | Array) -> Float[Array, "n N"]:
    """Weights of solid angle × max(ω·n, 0)^exponent between two map heights. Rows sum to one."""
    cosine = jnp.einsum("yxi,hwi->yxhw", directions(target), directions(source), precision=EXACT)
    weights = jnp.maximum(cosine, 0) ** exponent * solid_angles(source)[..., 0]
    weights = weights.reshape(2 * target**2, 2 * source**2)
    return weights / weights.sum(axis=1, keepdims=True)


def cosine_blur(
    envmap: Float[Array, "*b H W C"], exponent: float | Array, height: int | None = None
) -> Float[Array, "*b h w C"]:
    """Blurs onto a map of `height` rows. The cost is H²h², so shrink a large map first."""
    *batch, source, _, channels = envmap.shape
    height = height or source
    matrix = cosine_blur_matrix(source, height, exponent)
    texels = envmap.reshape(*batch, -1, channels)
    blurred = jnp.einsum("nN,...Nc->...nc", matrix, texels, precision=EXACT)
    return blurred.reshape(*batch, height, 2 * height, channels)


def irradiance_error(
    truth: Float[Array, "*b H W 3"], estimate: Float[Array, "*b h w 3"]
) -> Float[Array, " *b"]:
    """‖G − P‖ / ‖G‖ over all directions and channels, after a cosine blur of exponent 1."""
    reference, other = (cosine_blur(resize_map(each, 64), 1, 16) for each in (truth, estimate))

    def norm(irradiance: Array) -> Array:
        return jnp.sqrt(jnp.sum(irradiance**2 * solid_angles(16), axis=(-3, -2, -1)))

    return norm(reference - other) / norm(reference)
