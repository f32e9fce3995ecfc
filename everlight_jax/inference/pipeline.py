"""Inference as pure functions, for any `jit` or `vmap` in which `networks` is static.

    photo ─► predict ─► Prediction ─(edit its lights)─► synthesize ─► Maps

`predict` and `synthesize` take one photo and `estimate` a batch. There is no dropout, and the only
noise comes from the seed.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from everlight_jax.backbones.dinov2 import GRID, convert_dinov2
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.compositing import composite, finish_texture
from everlight_jax.inference.placement import VIEW_HEIGHT, place_lights
from everlight_jax.io.backbones import DINOV2, read_backbone
from everlight_jax.io.weights import Weights
from everlight_jax.lights.gaussians import Lights
from everlight_jax.lights.glow import add_glow
from everlight_jax.models.encoding import decode_radiance
from everlight_jax.models.features import Features, photo_features
from everlight_jax.models.foreground import foreground_map
from everlight_jax.models.generator import Generator
from everlight_jax.models.meter import Meter
from everlight_jax.models.predictor import Predictor

Params = dict[str, Any]
# What is assumed of an unknown camera by weights that cannot estimate it.
USUAL_CAMERA = Camera(fov_deg=60.0, pitch_deg=0.0, roll_deg=0.0)
ECHO_HEIGHT = 512  # The finest texture that is made. Larger maps interpolate it.
FOREGROUND_HEIGHT = 128


@dataclasses.dataclass(frozen=True)
class Networks:
    predictor: Predictor
    generator: Generator
    meter: Meter | None = None

    @property
    def estimates_camera(self) -> bool:
        return bool(self.predictor.backbone_layers)


class Inputs(NamedTuple):
    # The whole frame, resized to a square as high as the map: linear, with premultiplied alpha.
    photo: Float[Array, "*b S S 4"]
    camera: Camera  # A field of view, pitch or roll that is NaN will be estimated.


class Prediction(NamedTuple):
    """All that an edit needs besides the photo."""

    camera: Camera
    lights: Lights  # Brightest first; unused slots are empty.
    ambient: Float[Array, "*b h w 3"]  # What the texture is matched to, without the lights' glow.
    scene: Float[Array, "*b F"]  # The backbone's summary of the photo.
    foreground: Float[Array, "*b 16 16"]  # Over the frame: how far each patch is the subject's.


class Maps(NamedTuple):
    envmap: Float[Array, "*b H W 3"]
    residual: Float[Array, "*b H W 3"]  # The map less its lights.


def prepare(weights: Weights) -> tuple[Networks, Params]:
    """The networks and all their parameters, with the frozen backbone if any reads it."""
    stages = {name: weights.require(name) for name in ("predictor", "generator")}
    stages |= {name: weights.stages[name] for name in weights.stages.keys() & {"meter"}}
    kinds = {"predictor": Predictor, "generator": Generator, "meter": Meter}
    try:
        networks = Networks(**{name: kinds[name](**each.config) for name, each in stages.items()})
    except TypeError as error:
        raise EverLightError(
            f"{weights.path}: describes networks that this release does not have ({error}). "
            "Upgrade everlight-jax."
        ) from error
    params = {name: each.params for name, each in stages.items()}
    if networks.predictor.backbone_layers or networks.generator.scene_size or networks.meter:
        params["backbone"] = convert_dinov2(read_backbone(DINOV2))
    return networks, params


def predict(networks: Networks, params: Params, inputs: Inputs) -> Prediction:
    predictor, variables = networks.predictor, {"params": params["predictor"]}
    sides = [inputs.photo, inputs.photo[:, ::-1]] if predictor.mirror_average else [inputs.photo]
    features = photo_features(jnp.stack(sides), params.get("backbone"), jnp.dtype(jnp.float32))
    camera = _complete_camera(networks, params, features, inputs.camera)

    cameras = jax.tree.map(lambda value: jnp.full(len(sides), value), camera)
    cameras = cameras._replace(roll_deg=cameras.roll_deg * _handedness(features))
    lighting: Any = predictor.apply(variables, features, cameras)
    view = photo_to_panorama(inputs.photo, camera, VIEW_HEIGHT, supersample=1)
    reading, foreground = None, jnp.zeros((GRID, GRID))
    if meter := networks.meter:
        metered = meter.bind({"params": params["meter"]})
        reading = _merge(metered(meter.describe(features, cameras), predictor.map_height))
        foreground = _merge(metered.foreground(features))
    lights, ambient = place_lights(
        *(_merge(lighting), features.level[0], view, predictor.sun_head, reading),
        foreground_map(foreground, camera, predictor.map_height),
    )
    return Prediction(camera, lights, ambient, features.scene()[0], foreground)


def synthesize(
    networks: Networks,
    params: Params,
    view: Float[Array, "H W 4"],
    prediction: Prediction,
    seed: ArrayLike,
) -> Maps:
    """The maps under `prediction.lights`, as large as `view`, the photo warped to the sphere."""
    generator, lights = networks.generator, prediction.lights
    small_view = resize_map(
        view, min(len(view), ECHO_HEIGHT) if generator.echo else generator.height
    )
    foreground = None
    if networks.meter:
        height = min(len(small_view), FOREGROUND_HEIGHT)
        foreground = foreground_map(prediction.foreground, prediction.camera, height)
    conditions = generator.conditions(small_view, lights, jax.random.key(seed), foreground)
    batch = jax.tree.map(lambda field: field[None], (conditions, prediction.scene))
    output: Any = generator.apply({"params": params["generator"]}, *batch)
    texture = conditions.level * decode_radiance(output[0][0])
    texture = finish_texture(texture, small_view, lights, add_glow(prediction.ambient, lights))
    return Maps(*composite(texture, view, lights))


def estimate(
    networks: Networks, params: Params, batch: Inputs, seeds: Int[Array, " B"]
) -> tuple[Prediction, Maps]:
    def one(inputs: Inputs, seed: Array) -> tuple[Prediction, Maps]:
        prediction = predict(networks, params, inputs)
        view = photo_to_panorama(inputs.photo, prediction.camera, len(inputs.photo))
        return prediction, synthesize(networks, params, view, prediction, seed)

    camera = Camera(*(jnp.broadcast_to(value, len(seeds)) for value in batch.camera))
    return jax.vmap(one)(batch._replace(camera=camera), seeds)


def _handedness(features: Features) -> Array:
    """1 for the photo, and −1 for its mirror image if that is there."""
    return jnp.array([1.0, -1.0])[: len(features.level)]


def _complete_camera(
    networks: Networks, params: Params, features: Features, given: Camera
) -> Camera:
    guess = USUAL_CAMERA
    if networks.estimates_camera:
        aspect = jnp.full(len(features.level), given.aspect)
        variables = {"params": params["predictor"]}
        output: Any = networks.predictor.apply(variables, features, aspect, method="camera")
        fov, pitch, roll = output[0][:3]
        guess = Camera(fov.mean(), pitch.mean(), jnp.mean(roll * _handedness(features)))
    fov, pitch, roll = (
        jnp.where(jnp.isnan(value), other, value).astype(jnp.float32)
        for value, other in zip(given[:3], guess[:3], strict=True)
    )
    return Camera(fov, pitch, roll, jnp.asarray(given.aspect, jnp.float32), jnp.zeros_like(fov))


def _merge(outputs: Any) -> Any:
    """The mean over the photo and its mirror image, whose maps are turned back."""

    def mean(field: Array) -> Array:
        if field.ndim > 2:
            field = jnp.concatenate([field[:1], field[1:, :, ::-1]])
        return field.mean(axis=0)

    return jax.tree.map(mean, outputs)
