"""The paper's system (Fig. 2): light predictor, thresholded fit, co-modulated generator."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax.core import FrozenDict
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.promises import keep_off_photo, lighting_gain
from everlight_jax.inference.types import Guide, Guides, Inputs, Params, Prediction
from everlight_jax.lights.fit import FitSettings, fit_panorama
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models import generator, predictor
from everlight_jax.models.encoding import CLIPPED, split_alpha, white_point

# The paper takes the camera as known. This one stands in for angles that are not.
USUAL_CAMERA = Camera(fov_deg=60.0, pitch_deg=0.0, roll_deg=0.0)
AMBIENT_HEIGHT = 32


@dataclasses.dataclass(frozen=True)
class PaperPredictor:
    network: predictor.Predictor
    fit: FitSettings
    spill: Mapping[str, Any]  # The numbers of `keep_off_photo`.

    estimates_camera = estimates_sun = is_guided = False
    backbone = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "PaperPredictor":
        network = predictor.Predictor.from_config(config)
        return cls(network, FitSettings(**config["fit"]), FrozenDict(config["spill"]))

    def backbone_params(self, tensors: Mapping[str, Any]) -> None:
        return None

    def predict(self, params: Params, inputs: Inputs) -> Prediction:
        camera = inputs.camera.completed_by(USUAL_CAMERA)
        # The promise is kept on a finer view than a small network reads.
        view = photo_to_panorama(inputs.photo, camera, max(self.network.height, 128))
        light_map = predictor.predict_light_map(self.network, params["predictor"], view)
        fit = fit_panorama(light_map, self.fit)

        color, coverage = split_alpha(view)
        is_shown = color.max(axis=-1, keepdims=True) < CLIPPED * white_point(color, coverage)
        lights = keep_off_photo(fit.lights, color, coverage * is_shown, **self.spill)
        ambient = resize_map(fit.residual(light_map), AMBIENT_HEIGHT)
        no_sun = Lights(jnp.array([[0.0, 1.0, 0.0]]), jnp.ones(1), jnp.zeros((1, 3)))
        return Prediction(
            camera, lights.brightest_first(), ambient, jnp.zeros(1), no_sun, Guides.none()
        )


@dataclasses.dataclass(frozen=True)
class PaperGenerator:
    network: generator.Generator
    matching: Mapping[str, Any]  # The numbers of `lighting_gain`.

    is_guided = False

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "PaperGenerator":
        return cls(generator.Generator.from_config(config), FrozenDict(config["matching"]))

    def texture(
        self,
        params: Params,
        view: Float[Array, "H W 4"],
        prediction: Prediction,
        lights: Lights,
        seed: ArrayLike,
        guide: Guide | None,
    ) -> Float[Array, "h w 3"]:
        """Seed 0 gives the network's own output, and every other seed is lit as that is.

        Matching to the predicted ambient light instead would undo what an edit does through Eq. 2.
        """

        def generate(seed: Array) -> Array:
            key = jax.random.key(seed)
            return generator.generate_texture(self.network, params["generator"], view, lights, key)

        texture, first = jax.vmap(generate)(jnp.asarray(seed) * jnp.array([1, 0], jnp.uint32))
        outside = jnp.maximum(1 - resize_map(view[..., 3:], len(texture)), 0)
        gain = lighting_gain(texture * outside, first * outside, None, **self.matching)
        return texture * jnp.exp(upsample_map(gain, len(texture)))
