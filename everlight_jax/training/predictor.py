"""The paper's `predictor` stage."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.views import PLAIN, Views, sample_views
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import angle_between
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.stages import build_stage
from everlight_jax.inference.types import Inputs
from everlight_jax.lights.gaussians import render_lights
from everlight_jax.models.layers import activation_type
from everlight_jax.training.config import plain
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.predictor_losses import blurred_error, log_error
from everlight_jax.training.stage import Metrics, State, Tree
from everlight_jax.training.supervised import SupervisedStage

PICTURE_HEIGHT = 64


class PredictorStage(SupervisedStage):
    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config, largest_gradient=5.0)
        self.inference = build_stage("predictor", plain(config.model))
        self.model = self.inference.network

    def init(self, key: Array) -> State:
        planes, _ = self.model.inputs(jnp.ones((self.model.height, 2 * self.model.height, 4)))
        return self.first_state(self.model.init(key, planes[None])["params"])

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        views = sample_views(batch, key, self.model.height, self.config.augment)
        return self.descend(state, lambda params: self._losses(params, views)[0])

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Array]:
        """The loss, and the errors of the lights that an estimate would give."""
        views = sample_views(batch, key, self.model.height, PLAIN)
        metrics, light_maps = self._losses(state["ema"], views)

        def score(view: Views, light_map: Array) -> tuple[Metrics, list[Array]]:
            inputs = Inputs(view.photo, view.camera)
            prediction = self.inference.predict({"predictor": state["ema"]}, inputs)
            estimate = upsample_map(prediction.ambient, PICTURE_HEIGHT)
            estimate += render_lights(prediction.lights, PICTURE_HEIGHT)
            true = resize_map(_true_map(view), PICTURE_HEIGHT)
            main_lights = view.lights.brightest_first().direction[0], prediction.lights.direction[0]
            errors = {
                "irradiance_error": irradiance_error(true, estimate),
                "light_direction_deg": angle_between(*main_lights),
            }
            seen = photo_to_panorama(view.photo, view.camera, PICTURE_HEIGHT)[..., :3]
            return errors, [seen, true, resize_map(light_map, PICTURE_HEIGHT), estimate]

        errors, columns = jax.vmap(score)(views, light_maps)
        return metrics | jax.tree.map(jnp.mean, errors), sample_sheet(*columns)

    def _losses(self, params: Tree, views: Views) -> tuple[Metrics, Array]:
        """Also gives Ê. Its target is the whole panorama, which the same fit will split."""

        def inputs(view: Views) -> tuple[Array, Array]:
            return self.model.inputs(photo_to_panorama(view.photo, view.camera, self.model.height))

        planes, level = jax.vmap(inputs)(views)
        level = level[:, None, None, None]
        output: Any = self.model.apply({"params": params}, planes.astype(activation_type()))
        true = _true_map(views) / level
        predicted = views.valid * output + (1 - views.valid) * true
        blurred = blurred_error(predicted, true, self.config.blur_exponents)
        # No blur sees the finest levels of Ê, which would otherwise be free to hold anything.
        texels = log_error(predicted, true)
        loss = blurred + self.config.texel_weight * texels
        return {"loss": loss, "blurred": blurred, "texels": texels}, level * output


def _true_map(views: Views) -> Array:
    return views.residual + render_lights(views.lights, views.residual.shape[-3])
