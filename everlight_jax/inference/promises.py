"""The two corrections that may follow a network, each for a promise to users. Not in the paper.

Estimated lights keep off what the photo shows, and a seed keeps the lighting. The numbers come from
a stage's stored config.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.blur import cosine_blur_matrix
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import (
    EXACT,
    directions,
    flux,
    luminance,
    normalize,
    solid_angles,
)
from everlight_jax.lights.gaussians import Lights, lobes

# The heights at which lighting is compared, and its gain is made.
_MATCH_HEIGHT, _GAIN_HEIGHT = 32, 8
_STEP = 1.5  # Of `lighting_gain`, which is stable below 2.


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
    exponent: float,
    rounds: int,
    limit: float,
) -> Float[Array, "32 64 3"]:
    """A smooth log gain g, such that `current` · exp(`freedom` · g) lights things as `target` does.

    They are compared after a cosine blur of this `exponent`, and g stays within ±`limit`.
    """
    matrix = cosine_blur_matrix(_MATCH_HEIGHT, _GAIN_HEIGHT, exponent)
    current, target = (resize_map(each, _MATCH_HEIGHT) for each in (current, target))
    share = 1.0 if freedom is None else resize_map(freedom, _MATCH_HEIGHT)
    floor = 1e-4 * flux(target).mean() / (4 * jnp.pi) + 1e-20

    def blurred(envmap: Array) -> Array:
        texels = jnp.matmul(matrix, envmap.reshape(-1, 3), precision=EXACT)
        return texels.reshape(_GAIN_HEIGHT, -1, 3) + floor

    wanted = blurred(target)
    spread = cosine_blur_matrix(_GAIN_HEIGHT, _GAIN_HEIGHT, exponent)

    def refine(_: int, gain: Array) -> Array:
        reached = blurred(current * jnp.exp(share * upsample_map(gain, _MATCH_HEIGHT)))
        # As in Richardson–Lucy, the error is blurred again. The blur inverts some fine patterns,
        # which would otherwise grow in every round.
        error = jnp.matmul(spread, jnp.log(wanted / reached).reshape(-1, 3), precision=EXACT)
        return (gain + _STEP * error.reshape(gain.shape)).clip(-limit, limit)

    return upsample_map(jax.lax.fori_loop(0, rounds, refine, jnp.zeros_like(wanted)), _MATCH_HEIGHT)
