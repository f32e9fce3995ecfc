"""The `predictor` stage."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array
from ml_collections import ConfigDict

from everlight_jax.backbones.dinov2 import convert_dinov2
from everlight_jax.data.batch import Panoramas
from everlight_jax.data.views import PLAIN, Views, sample_views
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import angle_between, solid_angles
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.placement import sun_direction
from everlight_jax.io.backbones import DINOV2, read_backbone
from everlight_jax.lights.gaussians import render_lights
from everlight_jax.models.features import Features, photo_features
from everlight_jax.models.layers import activation_type
from everlight_jax.models.predictor import Lighting, Predictor
from everlight_jax.training import predictor_losses as losses
from everlight_jax.training.pictures import sample_sheet
from everlight_jax.training.stage import Metrics, State, Tree
from everlight_jax.training.supervised import SupervisedStage

PICTURE_HEIGHT = 64


class PredictorStage(SupervisedStage):
    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config, largest_gradient=5.0)
        self.model = Predictor(**config.model)

    def frozen(self) -> Tree:
        if not self.model.backbone_layers:
            return {}
        return {"backbone": convert_dinov2(read_backbone(DINOV2))}

    def init(self, key: Array) -> State:
        features = Features.blank(bool(self.model.backbone_layers))
        camera = Camera(*(jnp.full(1, value) for value in Camera(60.0)))
        params = self.model.init(key, features, camera, False, method=_forward)["params"]
        return self.first_state(params)

    def step(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[State, Metrics]:
        view_key, dropout_key = jax.random.split(key)
        views = sample_views(batch, view_key, self.model.map_height, self.config.augment)
        features = photo_features(views.photo, frozen.get("backbone"), activation_type())
        return self.descend(
            state, lambda params: self._score(params, features, views, dropout_key)[0]
        )

    def validate(
        self, state: State, frozen: Tree, batch: Panoramas, key: Array
    ) -> tuple[Metrics, Array]:
        views = sample_views(batch, key, self.model.map_height, PLAIN)
        features = photo_features(views.photo, frozen.get("backbone"), activation_type())
        metrics, lighting, targets = self._score(state["ema"], features, views, None)
        predicted = jnp.exp(lighting.ambient) + jnp.exp(lighting.light_map)
        if self.model.sun_head:
            anywhere = jnp.ones_like(views.valid[0])
            found = jax.vmap(sun_direction, (0, None))(lighting.sun_density[..., None], anywhere)
            angle = angle_between(found, targets.sun.direction)
            metrics["sun_angle"] = losses.mean_where(angle, targets.has_sun)
            metrics["sun_within_20"] = losses.mean_where(angle < 20, targets.has_sun)
            density = jax.nn.softmax(lighting.sun_density, axis=(1, 2))[..., None]
            sun = jnp.exp(lighting.sun_flux) * jax.nn.sigmoid(lighting.sun_presence)[:, None]
            predicted += density / solid_angles(density.shape[1]).mean() * sun[:, None, None]

        def columns(view: Views, predicted: Array) -> list[Array]:
            true = view.residual + render_lights(view.lights, len(view.residual))
            seen = photo_to_panorama(view.photo, view.camera, PICTURE_HEIGHT)[..., :3]
            return [seen, *(resize_map(each, PICTURE_HEIGHT) for each in (true, predicted))]

        predicted *= features.level[:, None, None, None]
        return metrics, sample_sheet(*jax.vmap(columns)(views, predicted))

    def _score(
        self, params: Tree, features: Features, views: Views, dropout_key: Array | None
    ) -> tuple[Metrics, Lighting, losses.Targets]:
        train = dropout_key is not None
        output: Any = self.model.apply(
            {"params": params},
            *(features, views.camera, train),
            rngs={"dropout": dropout_key} if train else None,
            method=_forward,
        )
        lighting, camera = output
        make_targets = jax.vmap(losses.make_targets, (0, 0, None))
        targets = make_targets(views, features.level, self.model.sun_head)
        terms = losses.map_losses(lighting, targets, self.config.blur_exponents)
        if self.model.sun_head:
            terms |= losses.sun_losses(lighting, targets)
        if camera:
            terms |= losses.camera_losses(camera[0], camera[1], views.camera)
        weighted = jnp.stack([self.config.weights[name] * term for name, term in terms.items()])
        return terms | {"loss": weighted.sum()}, lighting, targets


def _forward(model: Predictor, features: Features, camera: Camera, train: bool) -> Any:
    """Both heads. The lights are learned from the true camera."""
    aspect = jnp.asarray(camera.aspect)
    estimated = model.camera(features, aspect, train) if model.backbone_layers else None
    return model(features, camera, train), estimated
