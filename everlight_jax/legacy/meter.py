"""The meter: a second opinion on how much light there is, its colour, and the sun."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import directions, flux, harmonics
from everlight_jax.legacy.features import Features
from everlight_jax.legacy.foreground import Foreground
from everlight_jax.legacy.survey import survey_photo
from everlight_jax.lights.gaussians import Lights


class Reading(NamedTuple):
    """Relative to the photo's level."""

    incident: Float[Array, "*b 3"]  # The `log_opponents` of `incident_light`.
    sun_density: Float[Array, "*b h w"]  # Logits for each unit of solid angle.
    sun_chance: Float[Array, " *b"]  # A least-squares estimate, so it may stray past 0 and 1.
    sun_flux: Float[Array, " *b"]  # The logarithm of its luminance.


def _dome_response(direction: Float[Array, "*b 3"]) -> Float[Array, "*b 1"]:
    """Like a floor's, but light from the horizon counts a little. Its integral is one."""
    return ((1 + direction[..., 1:2]) / 2) ** 3 / jnp.pi


def incident_light(envmap: Float[Array, "*b H W 3"]) -> Float[Array, "*b 3"]:
    """The mean radiance, as a photographer's light meter takes it with its dome pointing up."""
    return flux(envmap * _dome_response(directions(envmap.shape[-3])))


def incident_from(lights: Lights) -> Float[Array, "*b 3"]:
    """What each light adds to `incident_light`."""
    return lights.flux * _dome_response(lights.direction)


class Meter(nn.Module):
    class_layers: tuple[int, ...]  # The backbone's blocks, from 1 to 12, whose class token is read,
    patch_layers: tuple[int, ...]  # and those whose mean patch token is.
    foreground_layer: int
    components: int
    width: int
    dropout: float

    def setup(self) -> None:
        self.detector = Foreground()

    @nn.nowrap
    def describe(self, features: Features, camera: Camera) -> Float[Array, "B D"]:
        wholes = [features.whole(layer) for layer in self.class_layers]
        means = [features.patches(layer).mean(axis=1) for layer in self.patch_layers]
        return jnp.concatenate([*wholes, *means, survey_photo(features, camera)], axis=-1)

    def foreground(self, features: Features) -> Float[Array, "B 16 16"]:
        return self.detector(features.patches(self.foreground_layer))

    @nn.compact
    def __call__(self, description: Float[Array, "B D"], map_height: int) -> Reading:
        size, zeros = description.shape[-1], nn.initializers.zeros
        mean, gains = (
            self.param("mean", zeros, (size,)),
            self.param("gains", zeros, (self.components,)),
        )
        axes = self.param("axes", zeros, (size, self.components))
        x = (description - mean) @ axes * gains

        def head(name: str, outputs: int = 1) -> Array:
            hidden = nn.gelu(nn.Dense(self.width, name=f"{name}_hidden")(x))
            both = jnp.concatenate([x, 3 * hidden], axis=-1)
            return nn.Dense(outputs, kernel_init=zeros, name=name)(both)

        shapes = harmonics(map_height)[..., 1:]
        shapes *= jax.lax.rsqrt(flux(shapes**2) / (4 * jnp.pi))
        return Reading(
            incident=jnp.concatenate([head("exposure") + 1, 0.3 * head("color", 2)], axis=-1),
            sun_density=jnp.einsum("hwk,bk->bhw", shapes, head("direction", 15)),
            sun_chance=0.5 * head("presence")[:, 0] + 0.35,
            sun_flux=head("flux")[:, 0] + 2.5,
        )
