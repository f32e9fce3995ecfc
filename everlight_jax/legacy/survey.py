"""A photo as one vector of statistics, from which the meter reads its light."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import GRID, PATCH
from everlight_jax.geometry.camera import Camera
from everlight_jax.legacy.features import Features
from everlight_jax.models.encoding import decode_radiance

_DARK = 0.02  # Of the photo's level. Added before logarithms, where black would be noise.
# The field of view, pitch, roll and log aspect of training views. Heads extrapolate wildly beyond.
_CAMERAS = (25, -45, -20, -0.6), (110, 45, 20, 0.6)


def survey_photo(features: Features, camera: Camera) -> Float[Array, "B S"]:
    """What colour constancy has long relied on: means by region, brightness and contrast."""
    patches, count = _patch_statistics(features.planes), len(features.level)
    colors, contrast = patches[..., :3], patches[..., 3:4] ** 2 + 1e-6
    ranked = jnp.take_along_axis(colors, jnp.argsort(colors[..., :1], axis=1), axis=1)
    angles = jnp.stack([*camera[:3], jnp.log(camera.aspect)], axis=1)
    parts = [
        patches.reshape(count, 4, GRID**2 // 4, -1).mean(axis=2),
        patches.reshape(count, 2, GRID // 2, 4, GRID // 4, -1).mean(axis=(2, 4))[..., :5],
        ranked.reshape(count, 8, -1, 3).mean(axis=2),
        log_opponents(decode_planes(features.planes).mean(axis=(1, 2)) + _DARK),
        jnp.sum(patches * contrast, axis=1) / contrast.sum(axis=1),
        patches.std(axis=1),
        jnp.clip(angles, *jnp.array(_CAMERAS)),
    ]
    return jnp.concatenate([part.reshape(count, -1) for part in parts], axis=-1)


def decode_planes(planes: Float[Array, "*b 5"]) -> Float[Array, "*b 3"]:
    """Radiance relative to the photo's level, which fills whatever is transparent."""
    alpha = planes[..., 4:]
    return alpha * decode_radiance(planes[..., :3] / jnp.maximum(alpha, 1e-6)) + 1 - alpha


def log_opponents(color: Float[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    """The mean logarithm of the channels, then red's and blue's over green's."""
    red, green, blue = jnp.moveaxis(jnp.log(color), -1, 0)
    return jnp.stack([(red + green + blue) / 3, red - green, blue - green], axis=-1)


def from_log_opponents(opponents: Float[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    brightness, red, blue = jnp.moveaxis(opponents, -1, 0)
    green = brightness - (red + blue) / 3
    return jnp.exp(jnp.stack([green + red, green, green + blue], axis=-1))


def _patch_statistics(planes: Float[Array, "B 224 224 5"]) -> Float[Array, "B 256 9"]:
    def by_patch(image: Array) -> Array:
        blocks = image.reshape(len(image), GRID, PATCH, GRID, PATCH, -1)
        return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(len(image), GRID**2, -1, PATCH**2)

    color = decode_planes(planes) + _DARK
    mean, pixels = log_opponents(by_patch(color).mean(axis=-1)), by_patch(log_opponents(color))
    brightness = pixels[:, :, :1]
    detail = brightness - brightness.mean(axis=-1, keepdims=True)
    variance = jnp.mean(detail**2, axis=-1)
    # Under a sun, what is brighter is also warmer, since the sky alone lights the shadows.
    warming = jnp.mean(detail * pixels[:, :, 1:], axis=-1) / (variance + 0.02)
    extremes = [each - mean[..., :1] for each in (brightness.max(axis=-1), brightness.min(axis=-1))]
    clipped = by_patch(planes[..., 3:4]).mean(axis=-1)
    return jnp.concatenate([mean, jnp.sqrt(variance), clipped, *extremes, warming], axis=-1)
