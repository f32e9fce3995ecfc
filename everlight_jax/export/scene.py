"""What every scene holds: a camera above a ground, the reference balls, a map and perhaps lamps."""

import dataclasses
import functools
import json
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from everlight_jax.export.lamps import Cluster
from everlight_jax.export.options import Options
from everlight_jax.export.plate import plate_name, write_plate
from everlight_jax.geometry import ground
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.clearing import clear_placement
from everlight_jax.geometry.sphere import solid_angles
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.photos import Photo
from everlight_jax.lights.gaussians import Lights

VERSION = 2

Description = dict[str, Any]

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
    @property
    def photo_hash(self) -> str: ...
    @property
    def placement(self) -> ground.Placement | None: ...


@dataclasses.dataclass(frozen=True)
class Scene:
    """One export's content, in our axes and in Rec.709."""

    shot: Shot
    plate: Photo
    options: Options

    @property
    def radiance(self) -> np.ndarray:
        return np.asarray(self.shot.residual if self.options.lamps else self.shot.envmap)

    @functools.cached_property
    def camera(self) -> Camera:
        return Camera(*map(float, self.shot.camera))

    @functools.cached_property
    def layout(self) -> ground.Layout:
        placement = self.shot.placement or clear_placement(self.camera, self.shot.photo.rgba)
        if self.options.camera_height is not None:
            placement = dataclasses.replace(placement, camera_height=self.options.camera_height)
        return ground.layout(self.camera, placement)

    @functools.cached_property
    def ground_irradiance(self) -> np.ndarray:
        """RGB, and never zero, since the ground's albedo is its radiance over this."""
        envmap = np.asarray(self.shot.envmap)
        height = len(envmap)
        cosines = np.maximum(np.cos((np.arange(height) + 0.5) * np.pi / height), 0)
        rows = envmap.sum(axis=1, dtype=np.float64)
        return np.maximum(cosines * solid_angles(height).ravel() @ rows, 1e-9)

    @property
    def ground_reach(self) -> float:
        """From the origin to each edge of the ground's texture."""
        # A ball sees that edge under 4° below the horizon.
        return 16 * self.layout.radius

    def write_radiance(self, path: Path, radiance: np.ndarray) -> None:
        write_hdr(path, radiance, colorspace=self.options.colorspace)


class Target(NamedTuple):
    """A renderer's conventions."""

    axes: np.ndarray  # Takes a direction of ours to the renderer's world.
    lamps: Callable[[Lights], list[Cluster]]
    write: Callable[[Path, Scene, Description], None]  # Its map and its own files, into a folder.
    command: tuple[str, ...] = ()  # Opens the export. The last word is a file in its folder.
    map_stem: str | None = None  # For a map that is not equirectangular.


def write_scene(folder: Path, scene: Scene, target: Target) -> None:
    description = describe(scene, target)
    write_plate(folder, scene.plate)
    write_texts(folder, {"scene.json": json.dumps(description, indent=1) + "\n"})
    target.write(folder, scene, description)


def describe(scene: Scene, target: Target) -> Description:
    """The content of `scene.json`, in the target's axes and the export's colour space.

    The origin is on the ground where the objects stand, so that an imported model lands there.
    """
    options, balls = scene.options, scene.layout
    origin, from_rec709 = balls.foot * [1, 0, 1], np.linalg.inv(options.to_rec709)

    def turned(vectors: np.ndarray) -> list:
        return (np.round(vectors @ target.axes.T, 9) + 0.0).tolist()

    def placed(points: np.ndarray) -> list:
        return turned(points - origin)

    axes = np.asarray(_axes(scene.camera), np.float64)
    rows, columns, _ = scene.plate.shape
    distance = float(np.linalg.norm(balls.foot - balls.eye))
    spheres = [
        {"centre": placed(centre), "radius": balls.radius, **finish._asdict()}
        for finish, centre in zip(ground.BALLS, balls.centres, strict=True)
    ]
    return {
        "everlight_export": VERSION,
        "map": f"{target.map_stem}.{options.format}" if target.map_stem else options.map_name,
        "map_holds_lights": not options.lamps,
        "colorspace": options.colorspace,
        "to_rec709": options.to_rec709.tolist(),
        "backplate": plate_name(scene.plate),
        "backplate_has_alpha": scene.plate.values.shape[2] == 4,
        "camera": {
            "fov_deg": scene.camera.fov_deg,
            "width": columns,
            "height": rows,
            "position": placed(balls.eye),
            **dict(zip(("right", "up", "forward"), turned(axes), strict=True)),
            "near": float(balls.eye[1]) / 50,
            "far": distance * 500,
        },
        "ground": {
            "irradiance": (from_rec709 @ scene.ground_irradiance).tolist(),
            "reach": scene.ground_reach,
        },
        "focus": {"position": placed(balls.centres[1]), "radius": balls.radius},
        "spheres": spheres if options.spheres else [],
        "lights": [
            {
                "centre": turned(cluster.centre),
                "directions": turned(cluster.directions),
                "irradiance": (from_rec709 @ cluster.irradiance).tolist(),
                "diameter": cluster.diameter,
            }
            for cluster in target.lamps(scene.shot.lights)
        ],
    }


def lamps_of(description: Description) -> list[Description]:
    return [] if description["map_holds_lights"] else description["lights"]


def frame_facing(direction: Any) -> np.ndarray:
    """A lamp's X, Y and Z axes as rows. It shines along −Z, so Z points towards the light."""
    across = np.linalg.svd(np.array([direction]))[2][1]
    return np.array([across, np.cross(direction, across), direction])


def camera_frame(camera: Description) -> np.ndarray:
    """The X, Y and Z axes, as rows, of a camera that looks along −Z."""
    return np.array([camera["right"], camera["up"], np.negative(camera["forward"])])


def template(name: str) -> str:
    return (resources.files("everlight_jax.export") / name).read_text(encoding="utf-8")


def write_texts(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
