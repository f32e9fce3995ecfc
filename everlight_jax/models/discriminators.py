"""The discriminator, which the paper inherits from CoModGAN."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from everlight_jax.models.layers import Conv, Dense, join_channels, leaky_relu


def minibatch_deviation(x: Array, group: int = 4) -> Array:
    """Appends the spread within each group of neighbours, which sharding seldom has to split."""
    group = math.gcd(group, len(x))
    groups = x.astype(jnp.float32).reshape(-1, group, x[0].size)
    deviation = jnp.sqrt(groups.var(axis=1) + 1e-8).mean(axis=1)
    return join_channels(x, jnp.repeat(deviation, group)[:, None, None, None])


class ResidualDiscriminator(nn.Module):
    """StyleGAN2's, as in CoModGAN and the paper. It gives each image one logit."""

    channels: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = Conv(self.channels[0], size=1, name="stem")(x)
        for level, features in enumerate(self.channels[1:]):
            skip = Conv(features, size=1, down=True, linear=True, name=f"skip_{level}")(x)
            x = Conv(x.shape[-1], name=f"conv_{level}")(x)
            x = (Conv(features, down=True, name=f"down_{level}")(x) + skip) * math.sqrt(0.5)
        x = Conv(self.channels[-1], name="last")(minibatch_deviation(x))
        x = leaky_relu(Dense(self.channels[-1], name="dense")(x.reshape(len(x), -1)))
        return Dense(1, name="logit")(x.astype(jnp.float32))
