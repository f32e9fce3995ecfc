"""The predictor's examples: views that have been through the backbone, with their true lighting."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.views import sample_views
from everlight_jax.geometry.camera import Camera
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.base.features import Extractor, Features, by_cell
from everlight_jax.models.base.predictor import MAP_HEIGHT


class Examples(NamedTuple):
    """Radiance is relative to the photo's level."""

    features: Features
    camera: Camera
    residual: Float[Array, "*b h w 3"]
    valid: Float[Array, "*b h w 1"]
    lights: Lights
    clipped_off: Float[Array, "*b n n"]  # The mean luminance that each cell lost above white.
    is_furnished: Bool[Array, " *b"]
    outdoor: Int[Array, " *b"]
    lifted: Bool[Array, " *b"]


def make_examples(
    extractor: Extractor,
    augment: ConfigDict,
    count: int,
    backbone: dict[str, Any],
    batch: Panoramas,
    key: Array,
) -> Examples:
    """`count` for each panorama."""
    views = sample_views(batch, key, MAP_HEIGHT, augment, extractor.size, count)
    features = extractor(backbone, views.photo)
    level, lights = features.level[:, None, None], views.lights
    clipped_off = jax.vmap(by_cell)(views.clipped_off[..., None])[..., 0, :].mean(axis=-1)
    return Examples(
        features,
        views.camera,
        views.residual / level[..., None],
        views.valid,
        Lights(lights.direction, lights.sigma, lights.color / level),
        clipped_off / level,
        views.is_furnished,
        *(jnp.repeat(field, count) for field in (batch.outdoor, batch.lifted)),
    )
