"""Fitting the generated texture to the photo and to the ambient light.

A `view` is the warped photo with premultiplied coverage. All of this runs in float32.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.blur import cosine_blur_matrix
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import EXACT, flux
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.encoding import split_alpha

BORDER_HEIGHT = 128  # The texture meets the photo's colours at this resolution.
RELAXATIONS = 8
MATCH_HEIGHT = 32
GAIN_HEIGHT = 8  # The gain that matches the ambient light is this smooth.
MATCH_EXPONENT = 3
MATCH_ROUNDS = 16
BORDER_LIMIT, MATCH_LIMIT = 3.0, 6.0  # Of log gains beside the photo, and away from it.
HOTTEST = 3.0  # The texture's limit before matching, over the ambient map's maximum.


def finish_texture(
    texture: Float[Array, "H W 3"],
    view: Float[Array, "H W 4"],
    lights: Lights,
    ambient: Float[Array, "h w 3"],
) -> Float[Array, "H W 3"]:
    """Applies smooth gains: to meet the photo at its border, and `ambient` away from it."""
    height = min(BORDER_HEIGHT, len(texture))
    floor = 0.02 * flux(ambient).mean() / (4 * jnp.pi) + 1e-20
    texture = texture + 0.1 * floor  # A gain cannot brighten black.
    small = resize_map(texture, height)
    photo, coverage = split_alpha(resize_map(view, height))
    # Outside, the lights are added to the texture; inside, they hide under the photo.
    wanted = jnp.maximum(photo - render_lights(lights, height), 0.5 * photo)
    ratio = jnp.log((wanted + floor) / (small + floor)).clip(-BORDER_LIMIT, BORDER_LIMIT)
    extended = _extend(jnp.concatenate([ratio, jnp.ones_like(coverage)], axis=-1), coverage)
    border_gain, nearness = extended[..., :3], extended[..., 3:]

    # A hot spot would be a light that cannot be edited, and no smooth gain could match it away.
    ceiling = jnp.maximum(HOTTEST * ambient.max(), photo.max())
    texture = jnp.minimum(texture * upsample_map(jnp.exp(border_gain), len(texture)), ceiling)

    outside = jnp.maximum(1 - coverage, 0)
    # It starts with no slope, since in a smooth sky a crease shows as much as a step.
    freedom = (1 - nearness) ** 2 * (1 + 2 * nearness)
    current = resize_map(resize_map(texture, height) * outside, MATCH_HEIGHT)
    target = resize_map(ambient, MATCH_HEIGHT) * resize_map(outside, MATCH_HEIGHT)
    match_gain = _match(current, target, resize_map(freedom, MATCH_HEIGHT), floor)
    gain = jnp.exp(freedom * upsample_map(match_gain, height))
    return texture * upsample_map(gain, len(texture))


def _extend(values: Array, weight: Array) -> Array:
    """Keeps `values` where `weight` is one and carries them outwards, fading to zero."""
    height = len(values)
    trust = jnp.minimum(2 * weight, 1)
    if height <= 8:
        return values * weight
    coarse_weight = resize_map(weight, height // 2)
    coarse = resize_map(values * weight, height // 2) / jnp.maximum(coarse_weight, 1e-6)

    def relax(_: int, field: Array) -> Array:
        """A step towards the smoothest field that holds the known values."""
        tall = jnp.concatenate([field[:1], field, field[-1:]])
        around = tall[:-2] + tall[2:] + jnp.roll(field, 1, axis=1) + jnp.roll(field, -1, axis=1)
        return trust * values + (1 - trust) * (field + around) / 5

    start = upsample_map(_extend(coarse, coarse_weight), height)
    return jax.lax.fori_loop(0, RELAXATIONS, relax, start)


def _match(current: Array, target: Array, freedom: Array, floor: Array) -> Array:
    """A log gain under which `current` lights things as `target` does, whatever the seed."""
    matrix = cosine_blur_matrix(MATCH_HEIGHT, GAIN_HEIGHT, MATCH_EXPONENT)

    def blurred(envmap: Array) -> Array:
        texels = jnp.matmul(matrix, envmap.reshape(-1, 3), precision=EXACT)
        return texels.reshape(GAIN_HEIGHT, -1, 3) + 0.01 * floor

    wanted = blurred(target)
    # Beside the photo, a large gain would draw its outline.
    limit = jnp.where(resize_map(freedom, GAIN_HEIGHT) > 0.7, MATCH_LIMIT, BORDER_LIMIT)

    def refine(gain: Array, _: None) -> tuple[Array, None]:
        reached = blurred(current * jnp.exp(freedom * upsample_map(gain, MATCH_HEIGHT)))
        return (gain + jnp.log(wanted / reached)).clip(-limit, limit), None

    gain, _ = jax.lax.scan(refine, jnp.zeros_like(wanted), length=MATCH_ROUNDS)
    return upsample_map(gain, MATCH_HEIGHT)
