"""The old networks as stages of the pipeline."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.backbones.dinov2 import GRID, convert_dinov2
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.types import Guide, Guides, Inputs, Params, Prediction
from everlight_jax.io.backbones import Backbone
from everlight_jax.io.weights import StageWeights
from everlight_jax.legacy.features import Features, photo_features
from everlight_jax.legacy.finishing import finish_texture
from everlight_jax.legacy.foreground import foreground_map
from everlight_jax.legacy.generator import Generator
from everlight_jax.legacy.glow import add_glow
from everlight_jax.legacy.meter import Meter
from everlight_jax.legacy.placement import VIEW_HEIGHT, place_lights
from everlight_jax.legacy.predictor import Predictor
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.encoding import decode_radiance

DINOV2_SMALL = Backbone("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
ECHO_HEIGHT = 512  # The finest texture that is made. Larger maps interpolate it.


def gather(stages: Mapping[str, StageWeights]) -> tuple[dict[str, Any], dict[str, StageWeights]]:
    """The predictor's config with what other stages add to it, and the stages that will run."""
    used = {name: stages[name] for name in ("predictor", "meter", "generator") if name in stages}
    meter = used["meter"].config if "meter" in used else None
    needs_scene = bool(used["generator"].config.get("scene_size"))
    return used["predictor"].config | {"meter": meter, "needs_scene": needs_scene}, used


@dataclasses.dataclass(frozen=True)
class LegacyPredictor:
    network: Predictor
    meter: Meter | None
    backbone: Backbone | None

    is_guided = False

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "LegacyPredictor":
        fields = dict(config)
        meter, needs_scene = fields.pop("meter", None), fields.pop("needs_scene", False)
        backbone = DINOV2_SMALL if meter or needs_scene or fields.get("backbone_layers") else None
        return cls(Predictor(**fields), Meter(**meter) if meter else None, backbone)

    @property
    def estimates_camera(self) -> bool:
        return bool(self.network.backbone_layers)

    @property
    def estimates_sun(self) -> bool:
        return self.network.sun_head

    def backbone_params(self, tensors: Mapping[str, Any]) -> Any:
        return convert_dinov2(tensors)

    def predict(self, params: Params, inputs: Inputs) -> Prediction:
        network, photo = self.network.bind({"params": params["predictor"]}), inputs.photo
        sides = [photo, photo[:, ::-1]] if network.mirror_average else [photo]
        features = photo_features(jnp.stack(sides), params.get("backbone"))
        guess = Camera(60.0)
        if self.estimates_camera:
            fov, pitch, roll, *_ = network.camera(
                features, jnp.full(len(sides), inputs.camera.aspect)
            )
            guess = Camera(jnp.mean(fov), jnp.mean(pitch), jnp.mean(roll * _handedness(features)))
        camera = inputs.camera.completed_by(guess)

        cameras = jax.tree.map(lambda value: jnp.full(len(sides), value), camera)
        cameras = cameras._replace(roll_deg=cameras.roll_deg * _handedness(features))
        reading, foreground = None, jnp.zeros((GRID, GRID))
        if self.meter:
            meter = self.meter.bind({"params": params["meter"]})
            reading = _merge(meter(meter.describe(features, cameras), network.map_height))
            foreground = _merge(meter.foreground(features))
        lights, ambient, sun = place_lights(
            _merge(network(features, cameras)),
            features.level[0],
            photo_to_panorama(photo, camera, VIEW_HEIGHT, supersample=1),
            network.sun_head,
            jnp.asarray(inputs.sun.presence),
            reading,
            foreground_map(foreground, camera, network.map_height),
        )
        return Prediction(camera, lights, ambient, features.scene()[0], sun, Guides.none())


@dataclasses.dataclass(frozen=True)
class LegacyGenerator:
    network: Generator

    is_guided = False

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "LegacyGenerator":
        return cls(Generator(**config))

    def texture(
        self,
        params: Params,
        view: Float[Array, "H W 4"],
        prediction: Prediction,
        lights: Lights,
        seed: ArrayLike,
        guide: Guide | None,
    ) -> Float[Array, "h w 3"]:
        network, scene = self.network, prediction.scene
        usual_scene = params["generator"].get("scene_mean", scene)
        if scene.shape != usual_scene.shape:  # A predictor of another kind has another summary.
            scene = usual_scene
        view = resize_map(view, min(len(view), ECHO_HEIGHT) if network.echo else network.height)
        conditions = network.conditions(view, lights, jax.random.key(seed))
        batch = jax.tree.map(lambda field: field[None], (conditions, scene))
        output: Any = network.apply({"params": params["generator"]}, *batch)
        texture = conditions.level * decode_radiance(output[0])
        return finish_texture(texture, view, lights, add_glow(prediction.ambient, lights))


def _handedness(features: Features) -> Array:
    """1 for the photo, and −1 for its mirror image if that is there."""
    return jnp.array([1.0, -1.0])[: len(features.level)]


def _merge(outputs: Any) -> Any:
    """The mean over the photo and its mirror image, whose maps are turned back."""

    def mean(field: Array) -> Array:
        if field.ndim > 2:
            field = jnp.concatenate([field[:1], field[1:, :, ::-1]])
        return field.mean(axis=0)

    return jax.tree.map(mean, outputs)
