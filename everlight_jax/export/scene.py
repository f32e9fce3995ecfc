"""What every export holds: a camera above a ground, sample spheres, a map and perhaps lamps."""

import dataclasses
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.export.lamps import Cluster
from everlight_jax.geometry.camera import Camera
from everlight_jax.io.photos import Photo
from everlight_jax.lights.edits import check_range
from everlight_jax.lights.gaussians import Lights

VERSION = 1
BACKPLATE = "backplate.png"
FORMATS = ("exr", "hdr")
# How far down the frame the spheres stand, and their radius as a share of its shorter side.
_SPHERE_ROW, _SPHERE_RADIUS = 0.76, 0.075

_axes = jax.jit(Camera.axes)


class Shot(Protocol):
    """What an export reads. A `Result` is one."""

    @property
    def envmap(self) -> Any: ...
    @property
    def residual(self) -> Any: ...
    @property
    def lights(self) -> Lights: ...
    @property
    def camera(self) -> Camera: ...
    @property
    def photo(self) -> Photo: ...


@dataclasses.dataclass(frozen=True)
class Options:
    lamps: bool = False  # Real lamps and the residual map, instead of the whole map.
    format: str = "exr"  # Of the map: one of FORMATS.
    spheres: bool = True  # A diffuse and a mirror sphere, so that the scene shows its light.
    camera_height: float = 1.6  # Above the ground, in metres.

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise UsageError(f"there is no map format '{self.format}'; use exr or hdr")
        check_range("the camera's height", self.camera_height, 0.001, 10_000)

    @property
    def map_name(self) -> str:
        return f"{'residual' if self.lamps else 'envmap'}.{self.format}"


class Target(NamedTuple):
    """A renderer's conventions."""

    axes: np.ndarray  # Takes a direction of ours to the renderer's world.
    lamps: Callable[[Lights], list[Cluster]]
    files: Callable[[dict[str, Any]], dict[str, str]]  # Names and text, given the description.
    command: str  # Opens the export; {} is its folder.
    regrid: Callable[[np.ndarray], np.ndarray] = np.asarray


def describe(shot: Shot, target: Target, options: Options) -> dict[str, Any]:
    """The content of `scene.json`, in the target's axes. The ground passes through the origin."""

    def placed(vectors: np.ndarray) -> list:
        return (np.round(vectors @ target.axes.T, 7) + 0.0).tolist()

    camera = Camera(*map(float, shot.camera))
    axes = np.asarray(_axes(camera), np.float64)
    eye = np.array([0, options.camera_height, 0])
    centres, radius = _place_spheres(camera, axes, eye)
    rows, columns, _ = shot.photo.shape
    spheres = zip(("diffuse", "mirror"), placed(centres), strict=True) if options.spheres else ()
    return {
        "everlight_export": VERSION,
        "map": options.map_name,
        "map_holds_lights": not options.lamps,
        "backplate": BACKPLATE,
        "camera": {
            "fov_deg": camera.fov_deg,
            "width": columns,
            "height": rows,
            "position": placed(eye),
            **dict(zip(("right", "up", "forward"), placed(axes), strict=True)),
        },
        "focus": {"position": placed(centres.mean(axis=0)), "radius": radius},
        "spheres": [{"material": name, "centre": at, "radius": radius} for name, at in spheres],
        "lights": [
            {
                "centre": placed(cluster.centre),
                "directions": placed(cluster.directions),
                "irradiance": cluster.irradiance.tolist(),
                "diameter": cluster.diameter,
            }
            for cluster in target.lamps(shot.lights)
        ],
    }


def template(name: str) -> str:
    return (resources.files("everlight_jax.export") / name).read_text(encoding="utf-8")


def _place_spheres(camera: Camera, axes: np.ndarray, eye: np.ndarray) -> tuple[np.ndarray, float]:
    """Low in the frame and on the ground, or floating if the photo shows no ground nearby."""
    right, up, forward = axes
    width = 2 * np.tan(np.radians(camera.fov_deg) / 2)
    height = width / camera.aspect
    ray = forward + (0.5 - _SPHERE_ROW) * height * up
    size = _SPHERE_RADIUS * min(width, height)
    # At this depth the centre is one radius above the ground.
    depth = eye[1] / max(size - ray[1], 1 / 12)
    level = right * [1, 0, 1] / max(np.hypot(right[0], right[2]), 1e-6)
    sides = np.array([[-1.5], [1.5]]) * size * level
    return eye + depth * (ray + sides), float(depth * size)
