"""The `generator` stage of `base`, which is supervised.

The guide is the panorama at another heading, or another panorama, so it tells nothing of where the
light is. The target is the true panorama near the photo. Further out it is the guide under the true
panorama's broad lighting, which only the lights and the photo can tell.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.draws import Draws
from everlight_jax.data.views import PLAIN, Views, sample_views
from everlight_jax.geometry.blur import cosine_blur
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import flux, luminance
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.base.generator import BaseGenerator
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.base.generator import Conditions
from everlight_jax.models.base.guide import find_sun, line_up, tinting_gain, without_glare
from everlight_jax.models.base.patch_reader import log_color
from everlight_jax.training.config import plain
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.stage import Metrics, State, Tree
from everlight_jax.training.supervised import SupervisedStage


class Examples(NamedTuple):
    conditions: Conditions
    guide: Float[Array, "B H W 3"]
    gain: Float[Array, "B H W 3"]  # The logarithm that takes the guide to its target.
    nearness: Float[Array, "B H W 1"]  # 1 in the photo, fading to 0 away from it.
    valid: Float[Array, "B H W 1"]


class GuidedGeneratorStage(SupervisedStage):
    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config, largest_gradient=1.0)
        self.stage = BaseGenerator.from_config(plain(config.model))
        self.model = self.stage.network

    def init(self, key: Array) -> State:
        view, lights = jnp.ones((8, 16, 4)), Lights(jnp.ones((1, 3)), jnp.ones(1), jnp.ones((1, 3)))
        conditions = self.model.conditions(view, view[..., :3], lights)
        params = self.model.init(key, jax.tree.map(lambda x: x[None], conditions))["params"]
        return self.first_state(params)

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        examples = self._examples(batch, key, self.config.augment)
        return self.descend(state, lambda params: self._score(params, examples)[0])

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Array]:
        examples = self._examples(batch, key, PLAIN)
        metrics, gain = self._score(state["ema"], examples)
        lit = (examples.guide * jnp.exp(each) for each in (0.0, gain, examples.gain))
        return metrics, sample_sheet(*lit)

    def _score(self, params: Tree, examples: Examples) -> tuple[Metrics, Array]:
        gain: Any = self.model.apply({"params": params}, examples.conditions)
        difference = gain - examples.gain
        brightness = difference.mean(axis=-1, keepdims=True)
        error = jnp.abs(brightness) + 2 * jnp.abs(difference - brightness).mean(-1, keepdims=True)
        near, far = (examples.valid * each for each in (examples.nearness, 1 - examples.nearness))
        terms = {
            "border": flux(error * near).sum() / (flux(near).sum() + 1e-6),
            "relighting": flux(error * far).sum() / (flux(far).sum() + 1e-6),
            # Steps in a coarse gain would show as blocks on the guide's fine detail.
            "roughness": sum(jnp.mean(jnp.diff(gain, 2, axis) ** 2) for axis in (1, 2)),
        }
        loss = sum(self.config.weights[name] * term for name, term in terms.items())
        return {name: jnp.asarray(value) for name, value in (terms | {"loss": loss}).items()}, gain

    def _examples(self, batch: Panoramas, key: Array, augment: ConfigDict) -> Examples:
        view_key, draw_key = jax.random.split(key)
        height = self.model.height
        views = sample_views(batch, view_key, height, augment, size=height)

        def unlit(view: Views, outdoor: Array) -> Array:
            is_sun = find_sun(view.residual, view.lights, outdoor)
            return without_glare(view.residual, is_sun @ view.lights.direction)

        own = jax.vmap(unlit)(views, batch.outdoor)
        is_alike = (batch.outdoor == jnp.roll(batch.outdoor, 1))[:, None, None, None]
        guides = jnp.where(is_alike, jnp.roll(own, 1, axis=0), own)
        return jax.vmap(self._example)(views, own, guides, Draws.batch(draw_key, len(own)))

    def _example(self, view: Views, own: Array, guide: Array, draws: Draws) -> Examples:
        height, exponent, truth = self.model.height, self.stage.evening_exponent, view.residual
        guide = line_up(guide, draws.uniform(0, 360), draws.chance(0.5))
        # The predicted ambient light errs, and the photo shows how.
        error = self.config.ambient_error * log_color(draws.normal(3))
        evened = own * jnp.exp(tinting_gain(own, truth, exponent))
        guide *= jnp.exp(tinting_gain(guide, truth, exponent) + error)

        warped = photo_to_panorama(view.photo, view.camera, height)
        spread = cosine_blur(resize_map(warped[..., 3:], 16), self.config.border_exponent)
        spread = upsample_map(spread / (spread.max() + 1e-9), height)
        nearness = jnp.clip(2.5 * spread, 0, 1) ** 1.5
        floor = 0.02 * luminance(truth).mean() + 1e-20
        to_truth = jnp.log((truth + floor) / (guide + floor))
        lighting = jnp.log((truth + 1e-3 * floor) / (evened + 1e-3 * floor)) - error
        gain = nearness * to_truth + (1 - nearness) * lighting
        conditions = self.model.conditions(warped, guide, view.lights)
        return Examples(conditions, guide, gain, nearness, view.valid)
