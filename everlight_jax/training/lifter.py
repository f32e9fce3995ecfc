"""Training the lifter: HDR panoramas are exposed and clipped, and it restores what was lost."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.lift import expose, quantize
from everlight_jax.data.lift_variety import vary_panoramas
from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import directions, flux, luminance, solid_angles
from everlight_jax.geometry.srgb import srgb_from_linear
from everlight_jax.models.lifter import Evidence, Highlights, LifterNetwork, gather_evidence
from everlight_jax.training.stage import Metrics, State, Tree
from everlight_jax.training.supervised import SupervisedStage


class Example(NamedTuple):
    evidence: Evidence
    truth: Highlights


class LifterStage(SupervisedStage):
    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config, largest_gradient=1.0)
        self.network = LifterNetwork(**config.model)

    def init(self, key: Array) -> State:
        blank = jnp.zeros((1, self.network.height, 2 * self.network.height, 3))
        return self.first_state(self.network.init(key, Evidence(blank, blank))["params"])

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        data_key, dropout_key = jax.random.split(key)
        evidence, truth = self._varied_examples(batch, data_key)

        def score(params: Tree) -> Metrics:
            guess = self._apply(params, evidence, train=True, rngs={"dropout": dropout_key})
            return _mean_over_captured(self._losses(evidence, truth, guess), batch)

        return self.descend(state, score)

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Float[Array, "h w 3"]]:
        """The picture's columns are the clipped, lifted and true maps, five stops down."""
        evidence, truth = self._examples(jax.vmap(expose)(batch.radiance, batch.valid))
        guess = self._apply(state["ema"], evidence)
        metrics = self._losses(evidence, truth, guess)
        metrics["unlifted_error"] = _irradiance_error(evidence, truth.excess, 0 * truth.excess)
        maps = [evidence.radiance + excess for excess in (0, guess.excess, truth.excess)]
        picture = jnp.concatenate(list(jnp.concatenate(maps, axis=2)[:8]))
        return _mean_over_captured(metrics, batch), srgb_from_linear(picture / 32)

    def _apply(self, params: Tree, evidence: Evidence, **options: Tree) -> Highlights:
        return cast(Highlights, self.network.apply({"params": params}, evidence, **options))

    def _examples(self, hdr: Float[Array, "b H W 3"], contrast: Array | float = 1.0) -> Example:
        height = self.network.height
        ldr = quantize(jnp.minimum(hdr, 1) ** contrast)
        excess = resize_map(jnp.maximum(hdr - 1, 0), height)
        brightest_row = jnp.argmax(luminance(excess).max(axis=2), axis=1)
        truth = Highlights(excess, directions(height)[brightest_row, 0, 1])
        return Example(gather_evidence(ldr, height), truth)

    def _varied_examples(self, batch: Panoramas, key: Array) -> Example:
        scene_key, contrast_key = jax.random.split(key)
        variety = self.config.variety
        hdr = vary_panoramas(batch, scene_key, variety)
        contrast = jax.random.uniform(contrast_key, (len(hdr), 1, 1, 1), minval=-1)
        return self._examples(hdr, 1 + variety.contrast * contrast)

    def _losses(self, evidence: Evidence, truth: Highlights, guess: Highlights) -> Metrics:
        """For each panorama: the original's radiance, render and elevation terms, and two more."""
        area = solid_angles(self.network.height)
        clipped = evidence.clipped * area
        difference = jnp.abs(jnp.log1p(guess.excess) - jnp.log1p(truth.excess))
        radiance = jnp.sum(difference * clipped, (1, 2, 3)) / (clipped.sum((1, 2, 3)) + 1e-3)

        # The divergence between where the true and the guessed flux lie. Without it a sun's flux
        # could be anywhere in its aureole.
        def shares(excess: Array) -> Array:
            light = (evidence.radiance + excess).mean(-1, keepdims=True) + 1e-4
            return light * area / flux(light)[:, None, None]

        true_shares = shares(truth.excess)
        placement = jnp.sum(true_shares * jnp.log(true_shares / shares(guess.excess)), (1, 2, 3))
        error = _irradiance_error(evidence, truth.excess, guess.excess)
        elevation = jnp.abs(guess.sun_height - truth.sun_height)
        # The irradiance error alone has hardly any slope while a sun is far too weak.
        ours, theirs = (flux(evidence.radiance + each.excess) + 1e-4 for each in (guess, truth))
        strength = jnp.abs(jnp.log(ours / theirs)).mean(-1)
        terms = {
            "radiance": radiance,
            "elevation": elevation,
            "placement": placement,
            "flux": strength,
        }
        # The logarithm keeps one wild sun from steering a whole batch.
        loss = jnp.log1p(error) + sum(self.config.loss[name] * term for name, term in terms.items())
        return {"loss": loss, "irradiance_error": error, **terms}


def _irradiance_error(evidence: Evidence, truth: Array, guess: Array) -> Float[Array, " b"]:
    """`geometry.blur.irradiance_error` on a coarser grid, and with a gradient where it is zero."""
    maps = jnp.stack([guess - truth, evidence.radiance + truth])
    energy = flux(cosine_blur(resize_map(maps, 16), 1, 8) ** 2).sum(-1) + 1e-8
    return jnp.sqrt(energy[0] / energy[1])


def _mean_over_captured(metrics: Metrics, batch: Panoramas) -> Metrics:
    """Panoramas that were themselves lifted hold no true highlights, so they do not count."""
    weight = ~batch.lifted / jnp.maximum(jnp.sum(~batch.lifted), 1)
    return {name: jnp.sum(values * weight) for name, values in metrics.items()}
