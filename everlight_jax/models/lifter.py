"""The LDR-to-HDR network of Zhang and Lalonde (2017), which the paper's data goes through (§4.3).

Like the original, it is an autoencoder with stride-2 layers, additive skips, a small code and a
sun-elevation head. It departs in two ways. Its convolutions wrap and its code is pooled over
the map, so the sun may be anywhere. And it predicts only the radiance that clipping removed, so
the pixels that the camera recorded are kept, at any resolution.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import directions

# Linear values over which a channel goes from recorded to clipped: 243 to 252 of 255, since JPEG
# leaves a blown highlight a few levels short of white.
CLIP_RAMP = (0.9, 0.97)
# About 400,000 times white, which is more than the sun.
MAX_LOG_GAIN = 13


class Evidence(NamedTuple):
    """What an LDR panorama shows, at the network's size."""

    radiance: Float[Array, "*b h w 3"]
    clipped: Float[Array, "*b h w 3"]  # The share of each cell that is clipped.


class Highlights(NamedTuple):
    excess: Float[Array, "b h w 3"]  # The radiance above white, averaged over each cell.
    sun_height: Float[Array, " b"]  # The sine of the main light's elevation.


def clipped_share(ldr: Float[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    low, high = CLIP_RAMP
    return jnp.clip((ldr - low) / (high - low), 0, 1)


def gather_evidence(ldr: Float[Array, "*b H W 3"], height: int) -> Evidence:
    """Clipping is counted before shrinking, which would hide a small lamp's."""
    return Evidence(resize_map(ldr, height), resize_map(clipped_share(ldr), height))


class LifterNetwork(nn.Module):
    height: int = 64
    channels: tuple[int, ...] = (24, 48, 64, 96, 128)  # At full size, then after each halving.
    code_size: int = 64
    dropout: float = 0.1

    @nn.compact
    def __call__(self, evidence: Evidence, train: bool = False) -> Highlights:
        radiance, clipped = evidence
        up = jnp.broadcast_to(directions(self.height)[..., 1:2], (*radiance.shape[:-1], 1))
        shown = [jnp.log(radiance + 0.01) / 2 + 1, 2 * radiance - 1, jnp.sqrt(clipped), up]
        # Whole channels are dropped: neighbouring cells would make up for single ones.
        drop = nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)
        features = _convolve(jnp.concatenate(shown, axis=-1), self.channels[0])
        skips = []
        for channels in self.channels[1:]:
            skips.append(features)
            features = drop(_convolve(features, channels, stride=2))

        code = nn.silu(nn.Dense(self.code_size)(features.mean(axis=(1, 2), keepdims=True)))
        features += nn.Dense(self.channels[-1])(drop(code))
        for skip in reversed(skips):
            features = _convolve(features, skip.shape[-1]).repeat(2, 1).repeat(2, 2) + skip
        features = _convolve(features, self.channels[0])

        outputs = nn.Dense(4, kernel_init=nn.initializers.zeros)(features)
        # Strength spans five powers of ten, and tint hardly one.
        log_gain = 3 * outputs[..., 3:] + 0.3 * outputs[..., :3]
        excess = clipped * jnp.exp(jnp.minimum(log_gain, MAX_LOG_GAIN))
        return Highlights(excess, nn.Dense(1)(code)[:, 0, 0, 0])


def _convolve(features: Array, channels: int, stride: int = 1) -> Array:
    """A 3×3 layer that wraps in longitude."""
    wrapped = jnp.pad(features, ((0, 0), (0, 0), (1, 1), (0, 0)), "wrap")
    layer = nn.Conv(
        channels, (3, 3), stride, ((1, 1), (0, 0)), kernel_init=nn.initializers.he_normal()
    )
    return nn.silu(layer(wrapped))
