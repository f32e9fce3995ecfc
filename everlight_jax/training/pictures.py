"""Sample sheets for watching a run."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.srgb import srgb_from_linear

ROWS = 8


def sample_sheet(*columns: Float[Array, "B H W 3"]) -> Float[Array, "h w 3"]:
    """Batches of radiance side by side, one example to a row, with the highlights rolled off."""
    sheet = jnp.concatenate([column[:ROWS] for column in columns], axis=2)
    return srgb_from_linear(jnp.tanh(sheet)).reshape(-1, *sheet.shape[2:])
