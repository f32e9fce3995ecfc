"""The LDR-to-HDR network of Zhang and Lalonde (2017), which the paper's data goes through (§4.3).

Like the original, it is an autoencoder with stride-2 layers, additive skips, a small code and a
sun-elevation head. It departs in two ways. Its convolutions wrap and its code is pooled over
longitude, so the sun may be anywhere. And it predicts only the radiance that clipping removed, so
the pixels that the camera recorded are kept, at any resolution.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import directions, solid_angles

# Linear values over which a channel goes from recorded to clipped: 243 to 252 of 255, since JPEG
# leaves a blown highlight a few levels short of white.
CLIP_RAMP = (0.9, 0.97)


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
        area = solid_angles(self.height)
        up = jnp.broadcast_to(directions(self.height)[..., 1:2], (*radiance.shape[:-1], 1))
        shown = [jnp.log(radiance + 0.01) / 2 + 1, 2 * radiance - 1, jnp.sqrt(clipped), up]
        features = _convolve(jnp.concatenate(shown, axis=-1), self.channels[0])
        skips = []
        for channels in self.channels[1:]:
            skips.append(features)
            features = _convolve(features, channels, stride=2)
            features += _convolve(features, channels)

        drop = nn.Dropout(self.dropout, deterministic=not train)
        rows = jnp.concatenate([features.mean(axis=2), features.max(axis=2)], axis=-1)
        code = nn.silu(nn.Dense(self.code_size)(drop(rows.reshape(len(rows), -1))))
        features = drop(features) + nn.Dense(self.channels[-1])(code)[:, None, None]
        for skip in reversed(skips):
            features = (
                _convolve(features, skip.shape[-1]).repeat(2, axis=1).repeat(2, axis=2) + skip
            )
        features = _convolve(features, self.channels[0])

        local = nn.Dense(4, kernel_init=nn.initializers.zeros)(features)
        overall = nn.Dense(4, kernel_init=nn.initializers.zeros)(code)
        # A sun is ten thousand times white, too far for a gain of each cell to reach reliably. So
        # the code gives the flux of the small sources, and a softmax says where they are.
        coverage = clipped.mean(axis=-1, keepdims=True)
        logits = 4 * local[..., 3:]
        total = jax.nn.logsumexp(logits + jnp.log(coverage * area + 1e-9), (1, 2), keepdims=True)
        small = overall[:, None, None, :3] + logits - total
        gain = jnp.exp(jnp.minimum(local[..., :3], 10)) + jnp.exp(jnp.minimum(small, 14))
        return Highlights(clipped * gain, overall[:, 3])


def _convolve(features: Array, channels: int, stride: int = 1) -> Array:
    """A 3×3 layer that wraps in longitude."""
    wrapped = jnp.pad(features, ((0, 0), (0, 0), (1, 1), (0, 0)), "wrap")
    layer = nn.Conv(
        channels, (3, 3), stride, ((1, 1), (0, 0)), kernel_init=nn.initializers.he_normal()
    )
    return nn.silu(layer(wrapped))
