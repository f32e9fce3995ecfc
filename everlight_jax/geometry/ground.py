"""The level ground under the camera: where objects stand on it, and what it lets a photo measure.

World space has the axes of `sphere`, in metres. The ground is y = 0, and the eye is straight above
the origin. A point of the photo is (u, v): fractions of its width and height, from its top left.
All of this runs on the host in float64, and is not for `jit`.
"""

import dataclasses
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera

Point = Sequence[float]

EYE_LEVEL = 1.6
HEIGHT_RANGE = (0.001, 10_000.0)
SIZE_RANGE = (0.01, 0.3)
BALL_SPACING = 2.6  # Between the balls' centres, in radii.
# Nearer to the horizon than this share of the frame's shorter side, a point gives no distance.
HORIZON_MARGIN = 0.005
FLOATING_DEPTH = 3.0  # Of objects placed where the photo shows no ground, in camera heights.
MAX_LEAN_DEG = 25.0  # Of a thing that is said to be upright, as the photo shows it.

_UP = np.array([0.0, 1.0, 0.0])
_axes = jax.jit(Camera.axes)


class Finish(NamedTuple):
    """A reference ball's surface, in the metallic-roughness model."""

    name: str
    albedo: float
    metallic: float
    roughness: float  # At 1 the ball is Lambertian, with no specular layer.


# From left to right.
BALLS = (
    Finish("grey", albedo=0.18, metallic=0.0, roughness=1.0),
    Finish("glossy", albedo=0.02, metallic=0.0, roughness=0.2),
    Finish("chrome", albedo=0.9, metallic=1.0, roughness=0.0),
)


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where the objects stand. `dataclasses.asdict` gives its JSON, and `from_json` reads that."""

    u: float  # The point of the photo at which the middle ball touches the ground.
    v: float
    camera_height: float = EYE_LEVEL  # In metres. It sets the scale, and changes no picture.
    size: float = 0.07  # The balls' radius in the photo, as a share of its shorter side.

    def __post_init__(self) -> None:
        ranges = {"u": (0, 1), "v": (0, 1), "camera_height": HEIGHT_RANGE, "size": SIZE_RANGE}
        for name, limits in ranges.items():
            value = _number(f"the placement's {name}", getattr(self, name), *limits)
            object.__setattr__(self, name, value)

    @classmethod
    def from_json(cls, fields: Any) -> "Placement":
        known = {field.name for field in dataclasses.fields(cls)}
        if not isinstance(fields, dict) or not {"u", "v"} <= fields.keys() <= known:
            raise UsageError(
                "a placement has u and v, may have camera_height and size, and no more"
            )
        return cls(**fields)


class Layout(NamedTuple):
    """A placement in world space."""

    eye: np.ndarray  # [3]
    foot: np.ndarray  # [3], under the middle ball.
    centres: np.ndarray  # [3, 3], in the order of BALLS.
    radius: float
    on_ground: bool  # Otherwise the point is not below the horizon, and the balls float there.


def layout(camera: Camera, placement: Placement | None = None) -> Layout:
    """The reference balls, in a level row across the camera's heading."""
    placement = placement or default_placement(camera)
    view, height = View.of(camera), placement.camera_height
    ray = view.ray((placement.u, placement.v))
    on_ground = view.meets_ground(ray)
    depth = height / -ray[1] if on_ground else height * FLOATING_DEPTH
    foot, radius = height * _UP + depth * ray, float(depth * placement.size * view.side)
    if on_ground:
        foot[1] = 0
    yaw = math.radians(camera.yaw_deg)
    row = np.outer([-1, 0, 1], [math.cos(yaw), 0, math.sin(yaw)])
    centres = foot + radius * (_UP + BALL_SPACING * row)
    return Layout(height * _UP, foot, centres, radius, on_ground)


def default_placement(camera: Camera) -> Placement:
    """Low in the frame, clear of most subjects: whole in view, and on the ground if any shows."""
    view, roll = View.of(camera), math.radians(camera.roll_deg)
    candidates = []
    for offset in 0.38, 0.43, 0.48, 0.3, 0.2, 0.0:
        u, v = round(0.5 + offset * math.sin(roll), 3), round(0.5 + offset * math.cos(roll), 3)
        ray, size = view.ray((u, v)), Placement.size
        if view.meets_ground(ray):
            # Balls that reach the horizon would be as tall as the photographer.
            size = round(float(np.clip(-ray[1] / view.side / 3, size / 2, size)), 3)
        candidates += [Placement(u, v, size=size), Placement(u, v, size=size / 2)]

    def merit(placement: Placement) -> tuple[bool, bool, bool]:
        balls = layout(camera, placement)
        whole = view.contains(balls.centres - balls.eye, balls.radius)
        return whole, balls.on_ground, placement.size > Placement.size / 2

    return max(candidates, key=merit)


def height_from_length(
    camera: Camera, start: Point, end: Point, metres: float, upright: bool = False
) -> float:
    """The camera's height, given the true length between two points of the photo.

    Both lie on the ground; or, if `upright`, they are the foot and the tip of an upright thing.
    """
    view, metres = View.of(camera), _number("the length", metres, *HEIGHT_RANGE)
    first = view.on_ground(start, "the foot" if upright else "the length's start")
    second = view.above(first, end) if upright else view.on_ground(end, "the length's end")
    if (length := float(np.linalg.norm(second - first))) < 1e-6:
        raise UsageError("the length's two ends are one point; mark them further apart")
    return _number("the camera's height by this length", metres / length, *HEIGHT_RANGE)


def aim_by_shadow(camera: Camera, foot: Point, tip: Point, shadow: Point) -> tuple[float, float]:
    """The azimuth and elevation, in degrees, of the light that casts the tip's shadow.

    `foot` and `tip` are the ends of an upright thing on level ground.
    """
    view = View.of(camera)
    top = view.above(view.on_ground(foot, "the foot"), tip)
    x, y, z = top - view.on_ground(shadow, "the shadow")
    return math.degrees(math.atan2(x, -z)), math.degrees(math.atan2(y, math.hypot(x, z)))


class View(NamedTuple):
    """A camera at height one."""

    axes: np.ndarray
    width: float  # Of the frame at depth one.
    height: float

    @classmethod
    def of(cls, camera: Camera) -> "View":
        width = 2 * math.tan(math.radians(camera.fov_deg) / 2)
        axes = np.asarray(_axes(Camera(*map(float, camera))), np.float64)
        return cls(axes, width, width / float(camera.aspect))

    @property
    def side(self) -> float:
        return min(self.width, self.height)

    def ray(self, point: Point, name: str = "the point") -> np.ndarray:
        """Of depth one."""
        if len(point) != 2:
            raise UsageError(f"{name} has {len(point)} values; give x and y")
        u, v = (_number(f"{name}'s {n}", at, 0, 1) for n, at in zip("xy", point, strict=True))
        return np.array([(u - 0.5) * self.width, (0.5 - v) * self.height, 1]) @ self.axes

    def meets_ground(self, ray: np.ndarray) -> bool:
        return bool(-ray[1] > HORIZON_MARGIN * self.side)

    def contains(self, centres: np.ndarray, radius: float) -> bool:
        """Whether balls, placed from the eye, lie inside the planes of all four edges."""
        local = centres @ self.axes.T
        slopes = np.array([self.width, self.height]) / 2
        clearance = (slopes * local[:, 2:] - np.abs(local[:, :2])) / np.hypot(slopes, 1)
        return bool((clearance >= radius).all())

    def on_ground(self, point: Point, name: str) -> np.ndarray:
        ray = self.ray(point, name)
        if not self.meets_ground(ray):
            raise UsageError(
                f"{name} is not below the horizon, so it is not on the ground; "
                "move it, or correct the camera's pitch"
            )
        return _UP + ray / -ray[1]

    def above(self, foot: np.ndarray, tip: Point) -> np.ndarray:
        """The point straight above `foot` that the photo shows nearest to `tip`."""
        ray, distance = self.ray(tip, "the tip"), math.hypot(foot[0], foot[2])
        if distance < 0.02:
            raise UsageError(
                "the camera looks straight down on the foot, which hides the thing's height; "
                "choose one further out"
            )
        outwards = foot * [1, 0, 1] / distance
        ahead, aside = ray @ outwards, ray @ np.cross(outwards, _UP)
        rise = math.atan2(ray[1], ahead) + math.atan2(1, distance)
        if ahead <= 0 or rise < 1e-3 * self.side:
            raise UsageError("the tip is not above the foot; give the foot first, then the tip")
        lean = math.degrees(math.atan2(abs(math.asin(aside / np.linalg.norm(ray))), rise))
        if lean > MAX_LEAN_DEG:
            raise UsageError(
                f"the line from the foot to the tip leans {lean:.0f}° from upright; "
                "choose an upright thing, or correct the camera's roll"
            )
        return foot + (1 + distance * ray[1] / ahead) * _UP


def _number(name: str, value: Any, lowest: float, highest: float) -> float:
    is_number = issubclass(type(value), Real) and not isinstance(value, bool)
    if not (is_number and lowest <= value <= highest):
        shown = f"{value:.4g}" if isinstance(value, float) else f"{value!r:.40}"
        raise UsageError(f"{name} is {shown}; give a number from {lowest:g} to {highest:g}")
    return float(value)
