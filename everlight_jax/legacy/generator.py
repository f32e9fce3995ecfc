"""The panorama generator: from the warped photo and the lights to the HDR residual's texture."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import directions
from everlight_jax.legacy.echo import echo
from everlight_jax.legacy.synthesis import Mapper, Synthesis
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.comodulation import Encoder
from everlight_jax.models.encoding import encode_radiance, photo_level, split_alpha, white_point
from everlight_jax.models.layers import activation_type, join_channels, pack_pixels


class Conditions(NamedTuple):
    """What the generator sees of one photo. The network takes a batch of them."""

    known: Float[Array, "H W 4"]  # The encoded photo where it is seen, and its coverage − ½.
    light_maps: Float[Array, "h w C"]
    level: Float[Array, ""]  # The radiance that the encoding counts as one.
    latent: Float[Array, " Z"]
    noise: Float[Array, "h w 2"]
    echo: Float[Array, "H W 3"] | None  # Encoded, and as large as the view that it was made from.


class Generator(nn.Module):
    height: int
    channels: tuple[int, ...]
    light_channels: tuple[int, ...]
    code_size: int
    light_code_size: int
    latent_size: int
    mapper_layers: int
    dropout: float
    light_encoder: bool = True  # False is the paper's ablation: the lights never reach G.
    patch: int = 1  # The finest level works on blocks of this many texels a side.
    light_blurs: tuple[float, ...] = (0.0,)  # A light map is drawn for each extra bandwidth.
    spatial_inputs: bool = False  # Eᵢ also sees each texel's direction and the light maps.
    scene_size: int = 0  # Principal components of the backbone's features that enter the mapper.
    echo: bool = False  # G draws a correction to the photo's echo, which keeps its full detail.
    calm: bool = False  # A filter without parameters, which is no longer applied.

    @nn.nowrap
    def conditions(
        self,
        view: Float[Array, "H W 4"],
        lights: Lights,
        key: PRNGKeyArray,
    ) -> Conditions:
        """`view` is the warped photo, with premultiplied coverage, at `height` or finer."""
        color, coverage = split_alpha(view)
        color = jnp.minimum(color, white_point(color, coverage))
        level = photo_level(color, coverage)
        image = encode_radiance(color / level)
        known = resize_map(join_channels(image * coverage, coverage - 0.5), self.height)

        rows = self.height // self.patch
        widened = (
            Lights.from_flux(lights.direction, jnp.hypot(lights.sigma, blur), lights.flux)
            for blur in self.light_blurs
        )
        light_maps = jnp.concatenate([render_lights(each, rows) for each in widened], axis=-1)
        draws = jax.random.normal(key, (self.latent_size + 4 * rows**2,))
        latent, noise = jnp.split(draws, [self.latent_size])
        light_maps, noise = jnp.log1p(light_maps / level) / 2, noise.reshape(rows, -1, 2)
        wobble = latent[:4].reshape(2, 2)
        echoed = echo(image, coverage, wobble) if self.echo else None
        return Conditions(known, light_maps, level, latent, noise, echoed)

    @nn.compact
    def __call__(
        self, conditions: Conditions, scene: Float[Array, "B F"]
    ) -> Float[Array, "B H W 3"]:
        """The encoded residual over the whole sphere."""
        image = conditions.known
        if conditions.echo is not None:
            image = join_channels(image, resize_map(conditions.echo, self.height))
        image = pack_pixels(image.astype(activation_type()), self.patch)
        light_maps = conditions.light_maps.astype(image.dtype)
        if self.spatial_inputs:
            image = join_channels(image, directions(image.shape[1]))
            if self.light_encoder:
                image = join_channels(image, light_maps)

        code, skips = Encoder(self.channels, self.code_size, name="image_encoder")(image)
        scene_code = self._scene_code(scene) if self.scene_size else None
        mapper = Mapper(self.mapper_layers, self.latent_size, name="mapper")
        styles = [mapper(conditions.latent, scene_code), code]
        if self.light_encoder:
            encoder = Encoder(self.light_channels, self.light_code_size, name="light_encoder")
            styles.append(encoder(light_maps)[0])
        synthesis = Synthesis(self.channels, self.patch, name="synthesis")
        output = synthesis(code, jnp.concatenate(styles, -1), skips, conditions.noise)
        if conditions.echo is not None:
            # Scaled down, so that training starts near the echo.
            output = conditions.echo + upsample_map(0.3 * output, conditions.echo.shape[1])
        return output

    def _scene_code(self, scene: Array) -> Array:
        mean = self.param("scene_mean", nn.initializers.zeros, scene.shape[1:])
        basis = self.param("scene_basis", nn.initializers.zeros, (scene.shape[1], self.scene_size))
        return (scene - mean) @ basis
