"""Telling a photo's subject from its surroundings.

Panoramas show places, and hardly ever a person, an animal or a product up close. So a patch whose
token is far from those of the training views is likely to belong to the subject.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import GRID, WIDTH
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import gaussian_blur
from everlight_jax.geometry.sampling import sample_image
from everlight_jax.geometry.sphere import directions

# Squared Mahalanobis distances for each dimension, between which a patch turns into foreground.
FAMILIAR, STRANGE = 1.45, 1.85
CENTRAL = 0.15  # Subjects are mostly in the middle columns, where distances count this much more.


class Foreground(nn.Module):
    """Its parameters are set from data before training, and then stay as they are."""

    @nn.compact
    def __call__(self, patches: Float[Array, "B 256 384"]) -> Float[Array, "B 16 16"]:
        mean = self.param("mean", nn.initializers.zeros, (WIDTH,))
        whitening = self.param("whitening", nn.initializers.zeros, (WIDTH, WIDTH))
        distance = jnp.mean(((patches - mean) @ whitening) ** 2, axis=-1).reshape(-1, GRID, GRID)
        distance *= 1 + CENTRAL * jnp.exp(-((jnp.linspace(-1, 1, GRID) / 0.4) ** 2))
        strange = jnp.clip((distance - FAMILIAR) / (STRANGE - FAMILIAR), 0, 1)
        # Lone patches drop out, and the rest grow to take in the subject's outline.
        blurred = gaussian_blur(strange[..., None], 0.9)[..., 0]
        return jnp.clip(4 * blurred - 0.5, 0, 1)


def foreground_map(
    mask: Float[Array, "16 16"], camera: Camera, height: int
) -> Float[Array, "H W 1"]:
    """The mask on the sphere. Past the frame it keeps the value at the edge."""
    u, v, _ = camera.project(directions(height))
    return sample_image(mask[..., None], jnp.clip(u, 0, 1), jnp.clip(v, 0, 1))
