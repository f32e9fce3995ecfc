"""An editable HDR environment map from one photo.

model = everlight_jax.load()
result = model.estimate("photo.jpg")
result.with_lights(result.lights.move(0, azimuth_deg=-40)).save("out")
"""

import importlib
from typing import TYPE_CHECKING, Any

from everlight_jax.errors import EverLightError, UsageError

if TYPE_CHECKING:
    from everlight_jax.api import Model, load
    from everlight_jax.geometry.camera import Camera
    from everlight_jax.geometry.ground import Placement
    from everlight_jax.io.photos import Photo
    from everlight_jax.lights.edits import Light
    from everlight_jax.lights.fit import Fit, FitSettings, fit_lights, fit_panorama
    from everlight_jax.lights.gaussians import Lights, render_lights
    from everlight_jax.results.lighting import Lighting
    from everlight_jax.results.result import Result
    from everlight_jax.results.surroundings import OwnGuide

__all__ = [
    "Camera",
    "EverLightError",
    "Fit",
    "FitSettings",
    "Light",
    "Lighting",
    "Lights",
    "Model",
    "OwnGuide",
    "Photo",
    "Placement",
    "Result",
    "UsageError",
    "fit_lights",
    "fit_panorama",
    "load",
    "render_lights",
]

# Imported on first use, so that `everlight --help` does not wait for JAX.
_HOMES = {
    "Camera": "geometry.camera",
    "Fit": "lights.fit",
    "FitSettings": "lights.fit",
    "Lighting": "results.lighting",
    "Light": "lights.edits",
    "Lights": "lights.gaussians",
    "Model": "api",
    "OwnGuide": "results.surroundings",
    "Photo": "io.photos",
    "Placement": "geometry.ground",
    "Result": "results.result",
    "fit_lights": "lights.fit",
    "fit_panorama": "lights.fit",
    "load": "api",
    "render_lights": "lights.gaussians",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
