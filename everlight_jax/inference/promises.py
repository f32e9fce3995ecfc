"""The two corrections that may follow a network, each for a promise to users. Not in the paper.

Estimated lights keep off what the photo shows, and a seed keeps the lighting. The numbers come from
a stage's stored config.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float

from everlight_jax.geometry.blur import cosine_blur_matrix
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import (
    EXACT,
    directions,
    flux,
    harmonics,
    luminance,
    normalize,
    solid_angles,
)
from everlight_jax.lights.gaussians import Lights, lobes

# The heights of the maps whose lighting is compared, and of their irradiance.
_MATCH_HEIGHT, _NORMALS_HEIGHT = 32, 8


def keep_off_photo(
    lights: Lights,
    color: Float[Array, "H W 3"],
    shown: Float[Array, "H W 1"],
    share: float,
    narrowing: float,
    rounds: int,
    narrowest: float,
    steer: bool = False,
    height: int = 64,
) -> Lights:
    """Lights that add at most this `share` to the flux of the photo's `color` where it is `shown`.

    A light that spills is first narrowed at equal flux, by the factor `narrowing` in each of
    `rounds`, unless its bandwidth is already `narrowest`. With `steer`, each round also moves it to
    the centroid of its part that is not shown, so that a window's light shrinks into the window.
    The rounds are judged on `height` rows. The light is then dimmed as far as need be.
    """
    area = (shown * solid_angles(len(shown)))[..., 0]
    photo_flux = jnp.sum(luminance(color) * area) + 1e-20

    def spilled(shapes: Array, area: Array) -> Array:
        return luminance(lights.flux) * jnp.sum(shapes * area, axis=(1, 2)) / photo_flux

    coarse_area = (resize_map(shown, height) * solid_angles(height))[..., 0]
    free_area = jnp.maximum(solid_angles(height)[..., 0] - coarse_area, 0)

    def narrow(_: int, lobe: tuple[Array, Array]) -> tuple[Array, Array]:
        direction, sigma = lobe
        shapes = lobes(direction, sigma, height)
        is_over = (spilled(shapes, coarse_area) > share) & (sigma > narrowest)
        if steer:
            pull = jnp.einsum(
                "khw,hwi->ki", shapes * free_area, directions(height), precision=EXACT
            )
            # A light that lies wholly on shown pixels has no pull, and stays.
            direction = jnp.where(is_over[:, None], normalize(pull + 1e-3 * direction), direction)
        return direction, jnp.where(is_over, narrowing * sigma, sigma)

    direction, sigma = jax.lax.fori_loop(0, rounds, narrow, (lights.direction, lights.sigma))
    shapes = lobes(direction, sigma, len(shown))
    # Ever stronger dimming, of each light by its own spill. The last step always suffices.
    pressures = jnp.append(0.0, 2.0 ** (jnp.arange(-8, 21) / 2))
    dimming = 1 / (1 + pressures[:, None] * spilled(shapes, area))
    fluxes = dimming[..., None] * lights.flux

    def is_too_bright(step: Array) -> Array:
        radiance = jnp.einsum("khw,kc->hwc", shapes, fluxes[step], precision=EXACT)
        added = jnp.sum(luminance(jnp.maximum(radiance - color, 0)) * area)
        return (added > share * photo_flux) & (step < len(pressures) - 1)

    step = jax.lax.while_loop(is_too_bright, lambda step: step + 1, jnp.zeros((), jnp.int32))
    return Lights.from_flux(direction, sigma, fluxes[step])


def lighting_gain(
    current: Float[Array, "H W 3"],
    target: Float[Array, "h w 3"],
    freedom: Float[Array, "y x 1"] | None,
    rounds: int,
    stiffness: float,
    hue_stiffness: float,
) -> Float[Array, "32 64 3"]:
    """A broad log gain g, such that `current` · exp(g) gives the irradiance that `target` does.

    It is `freedom` times harmonics of degree 2 or less, which are all that irradiance shows, and is
    found in `rounds` of Gauss-Newton. A gain of e costs as much as an error of `stiffness`, or of
    `hue_stiffness` where it differs between the channels.
    """
    matrix = cosine_blur_matrix(_MATCH_HEIGHT, _NORMALS_HEIGHT, 1)
    current, target = (resize_map(each, _MATCH_HEIGHT).reshape(-1, 3) for each in (current, target))
    basis = harmonics(_MATCH_HEIGHT)[..., :9]
    basis *= jax.lax.rsqrt(flux(basis**2) / (4 * jnp.pi))
    basis *= 1.0 if freedom is None else resize_map(freedom, _MATCH_HEIGHT)
    basis = basis.reshape(-1, 9)
    floor = 1e-4 * target.mean() + 1e-20
    wanted = jnp.matmul(matrix, target, precision=EXACT) + floor
    weights = (wanted / wanted.max()) ** 2
    weights *= jnp.repeat(solid_angles(_NORMALS_HEIGHT), 2 * _NORMALS_HEIGHT)[:, None]
    weights /= weights.sum()
    grey = jnp.full((3, 3), 1 / 3)
    prior = jnp.kron(stiffness**2 * grey + hue_stiffness**2 * (jnp.eye(3) - grey), jnp.eye(9)) / 3

    def gain(coefficients: Array) -> Array:
        return jnp.matmul(basis, coefficients.reshape(3, 9).T, precision=EXACT)

    def refine(_: int, coefficients: Array) -> Array:
        lit = (current * jnp.exp(gain(coefficients)))[..., None]
        columns = jnp.concatenate([lit, lit * basis[:, None]], axis=-1)
        blurred = jnp.tensordot(matrix, columns, 1, precision=EXACT)
        reached = blurred[..., 0] + floor
        slopes = blurred[..., 1:] / reached[..., None]
        weighted = slopes * weights[..., None]
        curvature = block_diag(*jnp.einsum("nci,ncj->cij", weighted, slopes, precision=EXACT))
        pull = jnp.sum(weighted * jnp.log(wanted / reached)[..., None], axis=0).ravel()
        step = jnp.linalg.solve(curvature + prior, pull - prior @ coefficients)
        return coefficients + step / jnp.maximum(jnp.abs(step).max(), 1)

    return gain(jax.lax.fori_loop(0, rounds, refine, jnp.zeros(27))).reshape(_MATCH_HEIGHT, -1, 3)
