"""The panorama generator (§4.1): from the warped photo and the lights to the residual's texture."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.comodulation import Encoder, Mapper, Synthesis
from everlight_jax.models.encoding import decode_radiance, encode_view
from everlight_jax.models.layers import activation_type, join_channels


class Conditions(NamedTuple):
    """What the generator sees of one photo. The network takes a batch of them."""

    known: Float[Array, "h w 4"]  # X: the encoded photo where it is seen, and its coverage − ½.
    light_map: Float[Array, "h w 3"]  # Êₑ, the rendered lights, on a logarithmic scale.
    level: Float[Array, ""]  # The radiance that the encoding counts as one.
    latent: Float[Array, " Z"]  # z.
    noise: Float[Array, "h w 2"]


class Generator(nn.Module):
    """Editable lighting co-modulation (Eq. 2)."""

    height: int
    channels: tuple[int, ...]  # Of Eᵢ and G, from the finest level down.
    light_channels: tuple[int, ...]  # Of Eₗ.
    code_size: int
    light_code_size: int
    latent_size: int
    mapper_layers: int
    dropout: float
    light_encoder: bool = True  # False leaves Eq. 1, the paper's ablation: no light reaches G.

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Generator":
        names = cls.__dataclass_fields__.keys() - {"parent", "name"}
        sizes = {name: tuple(config[name]) for name in ("channels", "light_channels")}
        fields: dict[str, Any] = {name: config[name] for name in names} | sizes
        return cls(**fields)

    @nn.nowrap
    def conditions(
        self, view: Float[Array, "H W 4"], lights: Lights, key: PRNGKeyArray
    ) -> Conditions:
        """`view` is the warped photo, with premultiplied coverage."""
        seen = encode_view(view, self.height)
        draws = jax.random.normal(key, (self.latent_size + 4 * self.height**2,))
        latent, noise = jnp.split(draws, [self.latent_size])
        return Conditions(
            known=join_channels(seen.image, seen.coverage - 0.5),
            light_map=jnp.log1p(render_lights(lights, self.height) / seen.level) / 2,
            level=seen.level,
            latent=latent,
            noise=noise.reshape(self.height, -1, 2),
        )

    @nn.compact
    def __call__(self, conditions: Conditions, train: bool = False) -> Float[Array, "B h w 3"]:
        """Ŷ′: the encoded residual over the whole sphere."""
        image_encoder = Encoder(self.channels, self.code_size, name="image_encoder")
        code, skips = image_encoder(conditions.known.astype(activation_type()))
        code = nn.Dropout(self.dropout, deterministic=not train)(code)
        mapper = Mapper(self.mapper_layers, self.latent_size, name="mapper")
        styles = [mapper(conditions.latent), code]
        if self.light_encoder:
            encoder = Encoder(self.light_channels, self.light_code_size, name="light_encoder")
            styles.append(encoder(conditions.light_map.astype(activation_type()))[0])
        synthesis = Synthesis(self.channels, name="synthesis")
        return synthesis(code, jnp.concatenate(styles, axis=-1), skips, conditions.noise)


def generate_texture(
    generator: Generator,
    params: Any,
    view: Float[Array, "H W 4"],
    lights: Lights,
    key: PRNGKeyArray,
) -> Float[Array, "h w 3"]:
    """The residual around one warped photo, in its units."""
    conditions = generator.conditions(view, lights, key)
    batch = jax.tree.map(lambda field: field[None], conditions)
    encoded: Any = generator.apply({"params": params}, batch)
    return conditions.level * decode_radiance(encoded[0])
