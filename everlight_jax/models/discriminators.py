"""The discriminators. Each returns a list of logit arrays with the batch first."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from everlight_jax.models.layers import Conv, Dense, convolve, join_channels, leaky_relu, wrap


def minibatch_deviation(x: Array, group: int = 4) -> Array:
    """Appends the spread within each group of neighbours, which sharding seldom has to split."""
    group = math.gcd(group, len(x))
    groups = x.astype(jnp.float32).reshape(-1, group, x[0].size)
    deviation = jnp.sqrt(groups.var(axis=1) + 1e-8).mean(axis=1)
    return join_channels(x, jnp.repeat(deviation, group)[:, None, None, None])


class ResidualDiscriminator(nn.Module):
    """StyleGAN2's, as in CoModGAN and the paper. It sees the image and the mask."""

    channels: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        x = Conv(self.channels[0], size=1, name="stem")(x)
        for level, features in enumerate(self.channels[1:]):
            skip = Conv(features, size=1, down=True, linear=True, name=f"skip_{level}")(x)
            x = Conv(x.shape[-1], name=f"conv_{level}")(x)
            x = (Conv(features, down=True, name=f"down_{level}")(x) + skip) * math.sqrt(0.5)
        x = Conv(self.channels[-1], name="last")(minibatch_deviation(x))
        x = leaky_relu(Dense(self.channels[-1], name="dense")(x.reshape(len(x), -1)))
        return [Dense(1, name="logit")(x.astype(jnp.float32))]


class ProjectedDiscriminator(nn.Module):
    """Small heads on frozen features (Sauer et al. 2021), which learn from very few panoramas."""

    features: int

    @nn.compact
    def __call__(self, maps: list[Array], scene_code: Array | None) -> list[Array]:
        return [_Head(self.features)(each, scene_code) for each in maps]


class _Head(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: Array, scene_code: Array | None) -> Array:
        # A fixed random mix keeps the head from leaning on a few of the backbone's channels.
        mix = self.param("mix", nn.initializers.lecun_normal(), (x.shape[-1], max(x.shape[-1], 7)))
        x = x @ jax.lax.stop_gradient(mix).astype(x.dtype)
        x = join_channels(x, jnp.linspace(-1, 1, x.shape[1])[:, None, None])
        x = jnp.pad(x, ((0, 0), (0, 0), (0, 0), (0, -x.shape[-1] % 8)))  # For the matrix units.
        for layer in range(max(1, (x.shape[1] // 4).bit_length() - 1)):
            shape = (4, 4, x.shape[-1], self.features)
            kernel = self.param(f"kernel_{layer}", nn.initializers.he_normal(), shape)
            x = convolve(wrap(x, 1, 1), kernel, (1, 1), stride=2)
            x = nn.leaky_relu(nn.LayerNorm(dtype=x.dtype)(x), 0.2)
        x = x.astype(jnp.float32)
        logits = nn.Dense(1)(x)[..., 0]
        if scene_code is not None:
            embedding = nn.Dense(self.features, use_bias=False)(scene_code)
            logits += jnp.einsum("bhwc,bc->bhw", x, embedding) / math.sqrt(self.features)
        return logits
