"""The generator of `base`: Eq. 2 draws a gain that makes a guide belong to a photo and its lights.

A departure from the paper, whose generator draws every texel. Detail comes from the guide, so this
one is small and needs no discriminator. It has no mapper either: the seed chooses the guide.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import directions, flux, harmonics, luminance
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.comodulation import Encoder, Synthesis
from everlight_jax.models.encoding import split_alpha
from everlight_jax.models.layers import Dense, join_channels

LARGEST_GAIN = 3.0  # As a logarithm.


class Conditions(NamedTuple):
    image: Float[Array, "*b H W 7"]  # The guide; the photo's ratio to it where seen; the coverage.
    light_maps: Float[Array, "*b h w C"]


class GuidedGenerator(nn.Module):
    height: int
    channels: tuple[int, ...]
    light_channels: tuple[int, ...]
    code_size: int
    light_code_size: int
    light_blurs: tuple[float, ...]  # Eₗ sees a light map for each of these extra bandwidths.
    light_encoder: bool = True  # False is the paper's ablation: the lights never reach G.

    @nn.nowrap
    def conditions(
        self, view: Float[Array, "H W 4"], guide: Float[Array, "h w 3"], lights: Lights
    ) -> Conditions:
        """`guide` is lined up and tinted, so it is in the photo's units."""
        color, coverage = split_alpha(resize_map(view, self.height))
        guide = resize_map(guide, self.height)
        level = luminance(flux(guide)) / (4 * jnp.pi) + 1e-20
        own, seen = (jnp.log(jnp.minimum(each / level, 30) + 0.02) for each in (guide, color))
        image = join_channels(own / 2, (seen - own) * coverage, 2 * coverage)

        def light_map(blur: float) -> Array:
            wide = Lights.from_flux(lights.direction, jnp.hypot(lights.sigma, blur), lights.flux)
            return jnp.log1p(render_lights(wide, self.height // 2) / level)

        return Conditions(image, jnp.concatenate(list(map(light_map, self.light_blurs)), axis=-1))

    @nn.compact
    def __call__(self, conditions: Conditions) -> Float[Array, "B H W 3"]:
        """The logarithm of the gain."""
        image = join_channels(conditions.image, directions(self.height)[..., 1:2])
        code, skips = Encoder(self.channels, self.code_size, name="image_encoder")(image)
        styles = [code]
        if self.light_encoder:
            encoder = Encoder(self.light_channels, self.light_code_size, name="light_encoder")
            styles.append(encoder(conditions.light_maps)[0])
        # A style scales whole channels. To light one side, it needs channels that know their place.
        skips = [
            skip + Dense(skip.shape[-1], name=f"places_{level}")(3 * harmonics(skip.shape[1]))
            for level, skip in enumerate(skips)
        ]
        no_noise = jnp.zeros((*image.shape[:3], 2))
        synthesis = Synthesis(self.channels, name="synthesis")
        output = synthesis(code, jnp.concatenate(styles, axis=-1), skips, no_noise)
        # Mostly brightness, and little at first.
        output = 0.04 * output + 0.06 * output.mean(axis=-1, keepdims=True)
        return LARGEST_GAIN * jnp.tanh(output / LARGEST_GAIN)
