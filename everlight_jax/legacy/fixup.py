"""A UNet of residual blocks with Fixup initialisation (Zhang et al. 2019): no normalisation."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from everlight_jax.geometry.sphere import directions
from everlight_jax.models.layers import average_pool, join_channels, panorama_convolve, upsample


class FixupBlock(nn.Module):
    """Starts as the identity, and its first updates do not grow with the network's depth."""

    depth: int  # The number of blocks in the whole network.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (3, 3, x.shape[-1], x.shape[-1])
        he_over_root_depth = nn.initializers.variance_scaling(2 / self.depth, "fan_in", "normal")
        first = self.param("first", he_over_root_depth, shape)
        second = self.param("second", nn.initializers.zeros, shape)
        biases = self.param("biases", nn.initializers.zeros, (4,)).astype(x.dtype)
        multiplier = self.param("multiplier", nn.initializers.ones, ())
        branch = nn.relu(panorama_convolve(x + biases[0], first) + biases[1]) + biases[2]
        return x + panorama_convolve(branch, second * multiplier) + biases[3]


class FixupUNet(nn.Module):
    """Halves the size after each of `channels` but the last, which is the bottleneck."""

    channels: tuple[int, ...]
    output_level: int  # The decoder stops after this many halvings.

    @nn.compact
    def __call__(
        self, x: Array, side_input: Array | None, context: Array | None
    ) -> tuple[Array, Array]:
        """Features at the output level, and the bottleneck's mean.

        `side_input` joins at the output level, and the vector `context` at the bottleneck.
        """
        bottom = len(self.channels) - 1
        depth = 2 * bottom + 1 - self.output_level

        def block(x: Array, features: int) -> Array:
            x = nn.Dense(features, dtype=x.dtype)(join_channels(x, directions(x.shape[1])))
            return FixupBlock(depth)(x)

        skips = []
        for level, features in enumerate(self.channels):
            x = average_pool(x, 2) if level else x
            if level == self.output_level and side_input is not None:
                x = join_channels(x, side_input)
            if level == bottom and context is not None:
                x = join_channels(x, context[:, None, None])
            x = block(x, features)
            skips.append(x)
        summary = x.astype(jnp.float32).mean(axis=(1, 2))
        for level in reversed(range(self.output_level, bottom)):
            x = join_channels(upsample(x), skips[level])
            x = block(x, self.channels[level])
        return x, summary
