"""The light predictor L (§4.2, §4.4): from the warped photo X to the HDR light map Ê."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.models.encoding import encode_view
from everlight_jax.models.fixup import FixupUNet
from everlight_jax.models.layers import join_channels

# Radiance stays within e to this power of the photo's level, either way. A sun is near 14.
MAX_LOG_RADIANCE = 20


class Predictor(nn.Module):
    height: int  # Of X and of Ê.
    channels: tuple[int, ...]  # At full size, then after each halving.

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Predictor":
        return cls(config["height"], tuple(config["channels"]))

    @nn.nowrap
    def inputs(self, view: Float[Array, "H W 4"]) -> tuple[Float[Array, "h w 5"], Float[Array, ""]]:
        """The planes that the network reads of one warped photo, and the photo's level."""
        seen = encode_view(view, self.height)
        return join_channels(seen.image, seen.clipped, seen.coverage), seen.level

    @nn.compact
    def __call__(self, planes: Float[Array, "B h w 5"]) -> Float[Array, "B h w 3"]:
        """Ê relative to the photo's level. The layers run in the type of `planes`."""
        features = FixupUNet(self.channels, name="unet")(planes).astype(jnp.float32)
        logs = nn.Dense(3, kernel_init=nn.initializers.zeros, name="light_map")(features)
        return jnp.exp(jnp.clip(logs, -MAX_LOG_RADIANCE, MAX_LOG_RADIANCE))


def predict_light_map(
    predictor: Predictor, params: Any, view: Float[Array, "H W 4"]
) -> Float[Array, "h w 3"]:
    """Ê for one warped photo, in its units. In float32, so that devices agree on the lights."""
    planes, level = predictor.inputs(view)
    relative: Any = predictor.apply({"params": params}, planes[None])
    return level * relative[0]
