"""A UNet of residual blocks with Fixup initialisation (Zhang et al. 2019): no normalisation."""

import flax.linen as nn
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

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Features at the input's size."""

        def block(x: Array, features: int) -> Array:
            # A convolution cannot otherwise tell the sky from the ground, or ahead from behind.
            x = nn.Dense(features, dtype=x.dtype)(join_channels(x, directions(x.shape[1])))
            return FixupBlock(depth=2 * len(self.channels) - 1)(x)

        skips = []
        for level, features in enumerate(self.channels):
            x = block(average_pool(x, 2) if level else x, features)
            skips.append(x)
        for skip in reversed(skips[:-1]):
            x = block(join_channels(upsample(x), skip), skip.shape[-1])
        return x
