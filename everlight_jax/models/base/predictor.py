"""The light predictor of `base`, which reads a frozen backbone where the paper trains a UNet.

A few hundred places are too few for a large network, which learns them by heart. So the photo
becomes one vector of principal components, and each head is a linear probe with a small hidden
layer beside it. Noise on a head's input acts as its ridge penalty.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import (
    angles_from_direction,
    direction_from_angles,
    directions,
    flux,
    harmonics,
)
from everlight_jax.models.base.features import OBSERVED_SHARE, Features
from everlight_jax.models.base.patch_reader import PatchReader, Reading, log_color
from everlight_jax.models.layers import pack_pixels

MAP_HEIGHT = 16
# The field of view, pitch, roll and aspect of training views. Heads would extrapolate wildly.
_CAMERAS = (9, -80, -20, 0.55), (110, 45, 20, 1.8)
_zeros = nn.initializers.zeros


class Lighting(NamedTuple):
    """Radiance and flux are relative to the photo's level."""

    ambient: Float[Array, "*b h w 3"]  # The residual.
    light_map: Float[Array, "*b h w 3"]  # Ê: the mean of the lights out of view, but for the sun.
    # The mean direction of all the flux, made level. Every view teaches it, and it aims the sun.
    side: Float[Array, "*b 3"]
    outdoor: Float[Array, " *b"]  # A logit,
    sun_presence: Float[Array, " *b"]  # and another. The rest hold if there is a sun.
    sun_elevation_deg: Float[Array, " *b"]
    sun_flux: Float[Array, "*b 3"]
    sun_sigma: Float[Array, " *b"]

    @property
    def sun_direction(self) -> Float[Array, "*b 3"]:
        return direction_from_angles(angles_from_direction(self.side)[0], self.sun_elevation_deg)

    def scaled(self, level: Array) -> "Lighting":
        names = "ambient", "light_map", "sun_flux"
        return self._replace(**{name: level * getattr(self, name) for name in names})


class Calibration(nn.Module):
    """Set from data before training, and then left as it is."""

    components: int

    @nn.compact
    def __call__(self, tokens: Array, statistics: Array) -> tuple[Array, Array]:
        """The principal components, then the scaled statistics; and the variance of each."""
        count = statistics.shape[-1]
        mean = self.param("mean", _zeros, (tokens.shape[-1] + count,))
        axes = self.param("axes", _zeros, (tokens.shape[-1], self.components))
        scales = self.param("scales", _zeros, (count,))
        variances = self.param("variances", _zeros, (self.components + count,))
        parts = (tokens - mean[:-count]) @ axes, (statistics - mean[-count:]) * scales
        return jnp.concatenate(parts, axis=-1), variances


class Head(nn.Module):
    outputs: int
    noise: float  # The variance that training adds to each input.
    width: int
    dropout: float

    @nn.compact
    def __call__(self, x: Array, variances: Array, noise: Array, train: bool) -> Array:
        # Whitened, the faint components are learned as fast as the strong ones.
        x = (x + self.noise**0.5 * noise) * jax.lax.rsqrt(variances + self.noise)
        small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        hidden = nn.gelu(nn.Dense(self.width, kernel_init=small)(x))
        hidden = nn.Dropout(self.dropout, deterministic=not train)(hidden)
        both = jnp.concatenate([x / 4, hidden], axis=-1)
        return nn.Dense(self.outputs, kernel_init=_zeros)(both)


class SeenRows(nn.Module):
    """Draws each elevation's ambient light towards what the photo shows there: sky to its sky."""

    @nn.compact
    def __call__(
        self, rows: Float[Array, "B h 3"], cells: Array, camera: Camera, trust: Float[Array, "B 4"]
    ) -> Float[Array, "B h 3"]:
        """`rows` are log RGB. `trust` holds logits for brightness and hue, above and below."""
        cells = pack_pixels(cells.astype(jnp.float32), 2)
        count, size = cells.shape[:2]
        cells = cells.reshape(count, size**2, 4, -1).mean(axis=2)
        heights = jax.vmap(lambda each: each.rays(size, size)[..., 1].ravel())(camera)
        own = directions(MAP_HEIGHT)[:, 0, 1]
        # The horizon is stretched, since little is alike on its two sides.
        apart = jnp.tanh(3 * heights[:, None]) - jnp.tanh(3 * own[:, None])
        preference = nn.Dense(2, kernel_init=_zeros)(opponents(cells[..., :3]))
        preference = jnp.where(own[:, None] > 0, *jnp.moveaxis(preference[:, None], -1, 0))
        observed = jnp.log(cells[:, None, :, OBSERVED_SHARE] + 1e-9)
        weights = jax.nn.softmax(2 * preference - (apart / 0.25) ** 2 + observed)
        change = weights @ cells[..., :3] - rows
        gap = jnp.sum(weights * apart**2, axis=-1, keepdims=True)
        trust = jnp.where(own[:, None] > 0, trust[:, None, :2], trust[:, None, 2:])
        bias = self.param("bias", _zeros, (MAP_HEIGHT, 2))
        gates = jax.nn.sigmoid(2 * trust + 3 * bias - 3 * gap - 0.5)
        brightness = change.mean(axis=-1, keepdims=True)
        return rows + gates[..., :1] * brightness + gates[..., 1:] * (change - brightness)


class Predictor(nn.Module):
    components: int
    width: int
    dropout: float
    # For each head. Every view of a place tells its direction anew, but its amount only once.
    amount_noise: float
    shape_noise: float
    kind_noise: float
    direction_noise: float
    reader_width: int
    reader_blocks: int
    reader_dropout: float

    def setup(self) -> None:
        self.calibration = Calibration(self.components)
        self.reader = PatchReader(self.reader_width, self.reader_blocks, self.reader_dropout)
        rest = self.width, self.dropout
        self.amounts = Head(3 * MAP_HEIGHT + 10, self.amount_noise, *rest)
        self.shapes = Head(4 * 16, self.shape_noise, *rest)
        self.kinds = Head(6, self.kind_noise, *rest)
        self.directions = Head(3, self.direction_noise, *rest)
        self.rows = SeenRows()
        self.lean = self.param("lean", nn.initializers.ones, ())  # Of the lamps, towards the side.

    def read(self, features: Features, aspect: Array, train: bool = False) -> Reading:
        return self.reader(features, aspect, train)

    def __call__(
        self, features: Features, camera: Camera, votes: Array, train: bool = False
    ) -> Lighting:
        """`votes` are the reading's, and all amounts are relative to them."""
        x, variances = self.calibration(*describe(features, camera))
        noise = jnp.zeros(())
        if train:
            noise = 3**0.5 * jax.random.uniform(self.make_rng("dropout"), x.shape, minval=-1)
        heads = self.amounts, self.shapes, self.kinds, self.directions
        amounts, shapes, kinds, direction = (head(x, variances, noise, train) for head in heads)

        colors = log_color(amounts[:, :-1].reshape(len(x), -1, 3))
        overall = votes + colors[:, 0]
        lamps, sun = (overall + colors[:, number] for number in (1, 2))
        basis = harmonics(MAP_HEIGHT)
        basis *= jax.lax.rsqrt(flux(basis**2) / (4 * jnp.pi))
        fields = 0.3 * jnp.einsum("hwk,bkc->bhwc", basis, shapes.reshape(len(x), -1, 4))
        rows = overall[:, None] + 0.5 * colors[:, 3:]
        ambient = self.rows(rows, features.cells, camera, kinds[:, 2:])[:, :, None]
        # Only what turns with the heading: the rows' own amounts have the rest.
        ambient += log_color(fields[..., :3] - fields[..., :3].mean(axis=2, keepdims=True)) / 2
        side = 0.25 * direction * jnp.array([1.0, 0.0, 1.0])
        leaning = jnp.einsum("hwi,bi->bhw", directions(MAP_HEIGHT), jax.lax.stop_gradient(side))
        density = _bounded_exp(2 * fields[..., 3:] + 3 * self.lean * leaning[..., None])
        return Lighting(
            ambient=_bounded_exp(ambient),
            light_map=density
            / flux(density)[:, None, None]
            * _bounded_exp(lamps + 1)[:, None, None],
            outdoor=2 * kinds[:, 0],
            sun_presence=2 * kinds[:, 1],
            side=side,
            sun_elevation_deg=32 + 15 * direction[:, 1],
            sun_flux=_bounded_exp(sun + 2.5),
            sun_sigma=jnp.exp(jnp.clip(0.3 * amounts[:, -1] - 5, -5.5, -4)),
        )


def describe(features: Features, camera: Camera) -> tuple[Array, Array]:
    """A photo as two vectors: pooled tokens, and what colour constancy has long relied on."""
    summary, cells = (each.astype(jnp.float32) for each in (features.summary, features.cells))
    count, quarter = len(cells), cells.shape[1] // 4
    # Neighbouring blocks' patches say much the same, so the earlier and the later are averaged.
    middle = summary.shape[1] // 2
    early, late = summary[:, : middle + 1].mean(axis=1), summary[:, middle:].mean(axis=1)
    left, top = jnp.array([[1, -1, 1, -1], [1, 1, -1, -1]]) / 4
    tokens = [summary[:, middle:, 0].reshape(count, -1)]
    tokens += [each[:, 1:].mean(axis=1) for each in (early, late)]
    tokens += [jnp.einsum("q,bqc->bc", side, summary[:, middle, 1:]) for side in (left, top)]

    cells = cells[..., :8]
    regions = cells.reshape(count, 4, quarter, 4, quarter, -1).mean(axis=(2, 4))
    flat = cells.reshape(count, -1, cells.shape[-1])
    color, brightness, contrast = flat[..., :3], flat[..., 1:2], flat[..., 5:6] ** 2 + 1e-5
    # Mean colours that favour the dark, the bright, the brightest and the detailed.
    weights = [jax.nn.softmax(power * brightness, axis=1) for power in (-2, 0, 1, 2, 5)]
    weights.append(contrast / contrast.sum(axis=1, keepdims=True))
    means = jnp.einsum("bnk,bnc->bkc", jnp.concatenate(weights, axis=-1), color)
    angles = jnp.clip(jnp.stack(camera[:4], axis=1), *jnp.array(_CAMERAS))
    statistics = [opponents(regions[..., :3]), regions[..., 5:7], *[opponents(means)] * 2]
    statistics += [flat.std(axis=1), flat.mean(axis=1), flat[..., 3].max(axis=1), *[angles] * 2]
    joined = jnp.concatenate([each.reshape(count, -1) for each in statistics], axis=-1)
    return jnp.concatenate(tokens, axis=-1), joined


def opponents(logs: Float[Array, "*b 3"]) -> Float[Array, "*b 3"]:
    """From log RGB to brightness, warmth and tint."""
    red, green, blue = jnp.moveaxis(logs, -1, 0)
    return jnp.stack([green, red - blue, red + blue - 2 * green], axis=-1)


def _bounded_exp(x: Array) -> Array:
    return jnp.exp(jnp.clip(x, -12, 10))
