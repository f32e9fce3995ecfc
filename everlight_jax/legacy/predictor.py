"""The light predictor, with its optional heads for the sun and the camera."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import GRID
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import harmonics
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.legacy.features import Features
from everlight_jax.legacy.fixup import FixupUNet
from everlight_jax.legacy.tokens import CameraHead, TokenPool, TokenReader
from everlight_jax.models.layers import join_channels


class Lighting(NamedTuple):
    """Natural logarithms relative to the photo's level, and logits."""

    ambient: Float[Array, "*b h w 3"]  # The residual without the lights' glow; not in the paper.
    light_map: Float[Array, "*b h w 3"]  # Ê: all the lights but the sun.
    # The main-light head. Its "sun" is any one sharp and strong light, a bare bulb too.
    sun_density: Float[Array, "*b h w"]  # Logits for each unit of solid angle.
    sun_presence: Float[Array, " *b"]
    sun_flux: Float[Array, "*b 3"]
    sun_sigma: Float[Array, " *b"]


class Predictor(nn.Module):
    height: int  # Of the warped photo.
    map_height: int  # Of the predicted maps.
    channels: tuple[int, ...]
    dropout: float = 0.0
    sun_head: bool = False
    backbone_layers: tuple[int, ...] = ()  # The DINOv2 blocks that are read, from 1 to 12.
    token_width: int = 128
    token_blocks: int = 2
    mirror_average: bool = False  # Inference also looks at the mirrored photo.

    def setup(self) -> None:
        output_level = (self.height // self.map_height).bit_length() - 1
        self.unet = FixupUNet(self.channels, output_level)
        self.maps = nn.Dense(7, kernel_init=nn.initializers.zeros)
        self.hidden = nn.Dense(2 * self.channels[-1])
        self.trend = nn.Dense(7 * 9, kernel_init=nn.initializers.zeros)
        self.sun = nn.Dense(5, kernel_init=nn.initializers.zeros)
        if self.backbone_layers:
            layers, width = self.backbone_layers, self.token_width
            self.reader = TokenReader(layers, width, self.token_blocks)
            self.pool = TokenPool()
            self.narrow = nn.Dense(32)
            self.camera_head = CameraHead(layers, width)

    def camera(self, features: Features, aspect: Array) -> Camera:
        return self.camera_head(features, aspect)

    def __call__(self, features: Features, camera: Camera) -> Lighting:
        def warp(images: Array, height: int) -> Array:
            return jax.vmap(lambda one, its: photo_to_panorama(one, its, height, 1))(images, camera)

        side_input = context = None
        if self.backbone_layers:
            rays = jax.vmap(lambda each: each.rays(GRID, GRID).reshape(-1, 3))(camera)
            tokens = self.reader(features, rays)
            context = self.pool(tokens)
            side_input = warp(self.narrow(tokens).reshape(-1, GRID, GRID, 32), self.map_height)
        x = warp(features.planes, self.height)
        x, summary = self.unet(x, side_input, context)

        seen = features.planes.mean(axis=(1, 2))
        summary = join_channels(summary, 4 * seen, 10 * (seen[:, :3] - seen[:, 1:2]))
        summary = nn.gelu(
            self.hidden(summary if context is None else join_channels(summary, context))
        )
        # Smooth trends over the sphere come straight from the summary, which generalises better.
        trend = self.trend(summary).reshape(-1, 9, 7)
        maps = self.maps(x.astype(jnp.float32))
        maps += jnp.einsum("hwk,bkc->bhwc", harmonics(self.map_height)[..., :9], trend)
        sun = self.sun(summary)
        return Lighting(
            ambient=_color(maps[..., :3]),
            light_map=_color(maps[..., 3:6]) - 1,
            sun_density=maps[..., 6],
            sun_presence=sun[:, 0],
            sun_flux=_color(sun[:, 1:4]) + 2.5,
            sun_sigma=0.3 * sun[:, 4] - 4.5,
        )


def _color(x: Array) -> Array:
    """Log RGB from brightness and two small differences, as colour varies far less."""
    brightness, red, blue = x[..., 0], 0.25 * x[..., 1], 0.25 * x[..., 2]
    return jnp.clip(jnp.stack([brightness + red, brightness, brightness + blue], axis=-1), -20, 12)
