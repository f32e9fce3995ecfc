"""What flows through the pipeline, and what it asks of each stage. Shapes are for one photo."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, UInt8

from everlight_jax.geometry.camera import Camera
from everlight_jax.io.backbones import Backbone
from everlight_jax.lights.gaussians import Lights

# By stage: "predictor", "generator", and if the weights use them "backbone" and "guides".
Params = dict[str, Any]


class SunHint(NamedTuple):
    """What is known of the sun. NaN leaves it to the predictor."""

    presence: float | Array = math.nan  # 0 or 1.
    elevation_deg: float | Array = math.nan


class Inputs(NamedTuple):
    # The whole frame, resized to a square: linear, with premultiplied alpha.
    photo: Float[Array, "S S 4"]
    camera: Camera  # A field of view, pitch or roll that is NaN will be estimated.
    sun: SunHint = SunHint()
    is_plate: float | Array = 0.0  # 1 for linear radiance that no camera has clipped.


class Guides(NamedTuple):
    """The panoramas of the bank that suit the photo, best first. K is 0 without a bank."""

    index: Int[Array, " K"]  # pyright: ignore[reportIncompatibleMethodOverride]
    yaw_deg: Float[Array, " K"]
    mirrored: Float[Array, " K"]

    @classmethod
    def none(cls) -> "Guides":
        fields: Any = np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, np.float32)
        return cls(*fields)

    def of_seed(self, seed: Any) -> tuple[Array, ...]:
        """Each seed takes the next best guide."""
        return tuple(field[seed % len(field)] for field in self)


class Guide(NamedTuple):
    """One panorama for the generator to adapt, and how to line it up with the photo."""

    pixels: UInt8[Array, "h w 3"]
    yaw_deg: Float[Array, ""]
    mirrored: Float[Array, ""]


class Prediction(NamedTuple):
    """All that an edit needs besides the photo. Radiance is in the photo's units."""

    camera: Camera  # As given, with the estimates in place of what was NaN.
    lights: Lights  # As estimated, brightest first; unused slots are empty.
    ambient: Float[Array, "h w 3"]  # The residual, at low resolution.
    scene: Float[Array, " F"]  # The predictor's summary of the photo, for the generator.
    sun: Lights  # One slot: what the sun would be, though `lights` may not hold it.
    guides: Guides
    # Where a plate's own sun was measured: the radiance above which its pixels became that light.
    sun_ceiling: Float[ArrayLike, ""] = np.float32(math.inf)


class Maps(NamedTuple):
    envmap: Float[Array, "H W 3"]
    residual: Float[Array, "H W 3"]  # The map less its lights.


class PredictorStage(Protocol):
    """Frozen and hashable, like the generator's stage, so that it can be static under `jit`."""

    @property
    def estimates_camera(self) -> bool: ...

    @property
    def estimates_sun(self) -> bool:
        """Whether it gives `Prediction.sun`, and heeds `Inputs.sun`."""
        ...

    @property
    def is_guided(self) -> bool:
        """Whether it ranks the bank in `params["guides"]`, if there is one."""
        ...

    @property
    def backbone(self) -> Backbone | None: ...

    def backbone_params(self, tensors: Mapping[str, np.ndarray]) -> Any:
        """`params["backbone"]`, from the published checkpoint."""

    def predict(self, params: Params, inputs: Inputs) -> Prediction: ...


class GeneratorStage(Protocol):
    @property
    def is_guided(self) -> bool: ...

    def texture(
        self,
        params: Params,
        view: Float[Array, "H W 4"],
        prediction: Prediction,
        lights: Lights,
        seed: ArrayLike,
        guide: Guide | None,
    ) -> Float[Array, "h w 3"]:
        """The residual under the current `lights`. `view` is the photo warped to the sphere."""
        ...
