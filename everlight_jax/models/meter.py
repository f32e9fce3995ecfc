"""The meter: a second opinion on how much light there is, its colour, and the sun.

Not in the paper. On a hundred locations the predictor learns each by heart. The meter has too
little freedom for that: it is a few small heads on the principal components of one vector. That
vector is mostly the backbone's class tokens, which in the middle blocks describe the lighting.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.backbones.dinov2 import WIDTH
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import directions, flux, harmonics
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.features import Features
from everlight_jax.models.foreground import Foreground
from everlight_jax.models.survey import survey_photo

# For each head, its outputs, and the variance of the noise on its input in training, which acts
# as a ridge penalty. Direction lies in faint components and needs the least.
HEADS = {
    "exposure": (1, 7e-4),
    "color": (2, 7e-4),
    "presence": (1, 1e-3),
    "flux": (1, 3e-3),
    "direction": (15, 1e-4),
}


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

    @nn.nowrap
    def importance(self, size: int) -> Float[np.ndarray, " D"]:
        """The variance to which each value of a description is scaled, before the components."""
        counts = [WIDTH * len(self.class_layers), WIDTH * len(self.patch_layers)]
        counts.append(size - sum(counts))
        return np.repeat(np.array([1, 0.25, 1]) / np.maximum(counts, 1), counts)

    def foreground(self, features: Features) -> Float[Array, "B 16 16"]:
        return self.detector(features.patches(self.foreground_layer))

    @nn.compact
    def __call__(
        self, description: Float[Array, "B D"], map_height: int, train: bool = False
    ) -> Reading:
        size, zeros = description.shape[-1], nn.initializers.zeros
        # These three are set from data before training, and then stay as they are.
        mean, axes, gains = jax.lax.stop_gradient(
            (
                self.param("mean", zeros, (size,)),
                self.param("axes", zeros, (size, self.components)),
                self.param("gains", zeros, (self.components,)),
            )
        )
        components = (description - mean) @ axes

        def head(name: str) -> Array:
            (outputs, variance), x = HEADS[name], components
            if train:
                x += variance**0.5 * jax.random.normal(self.make_rng("dropout"), x.shape)
            x *= gains
            small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
            hidden = nn.gelu(nn.Dense(self.width, kernel_init=small, name=f"{name}_hidden")(x))
            hidden = nn.Dropout(self.dropout, deterministic=not train)(hidden)
            both = jnp.concatenate([x, 3 * hidden], axis=-1)
            return nn.Dense(outputs, kernel_init=zeros, name=name)(both)

        shapes = harmonics(map_height)[..., 1:]
        shapes *= jax.lax.rsqrt(flux(shapes**2) / (4 * jnp.pi))
        return Reading(
            incident=jnp.concatenate([head("exposure") + 1, 0.3 * head("color")], axis=-1),
            sun_density=jnp.einsum("hwk,bk->bhw", shapes, head("direction")),
            sun_chance=0.5 * head("presence")[:, 0] + 0.35,
            sun_flux=head("flux")[:, 0] + 2.5,
        )
