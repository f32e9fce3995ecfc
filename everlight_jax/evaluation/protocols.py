"""The protocols: how each cuts its crops, and what it measures."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from everlight_jax.errors import UsageError


class Metric(NamedTuple):
    key: str
    label: str
    digits: int
    statistic: Literal["median", "mean"] = "median"
    relative: bool = False  # Whether its ratio to the tinted mean map is reported too.


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: str
    summary: str
    metrics: tuple[Metric, ...]  # The report ranks cases by the first.
    fov_deg: tuple[float, float]  # Across the width; drawn evenly from this range.
    crops: int = 10  # For each panorama, at even steps of yaw from a random start.
    outdoor_crops: int = 10
    size: tuple[int, int] = (240, 320)
    max_pitch_deg: float = 0.0
    max_roll_deg: float = 0.0
    portraits: bool = False  # Whether every second crop is upright.
    # The crop's median luminance, or the panorama's 99th percentile, is exposed to `level`.
    metering: Literal["linear crop median", "panorama 99th percentile"] = "linear crop median"
    level: float = 0.18
    encoding: Literal["sRGB", "gamma 2.4"] = "sRGB"
    camera_given: bool = True
    scene: Literal["nine spheres", "three spheres"] = "nine spheres"
    # Raised when the cameras change. That moves the yaws, and so renames the crops, and maps made
    # for the earlier ones are missing rather than misjudged.
    revision: int = 0

    def measures(self, key: str) -> bool:
        return any(metric.key == key for metric in self.metrics)


SPHERES = ("diffuse", "matte", "mirror")
_RELATIVE = Metric("relative_si_rmse", "Relative si-RMSE", 3, relative=True)
_COLOUR = Metric("angular_deg", "Colour error, °", 2, relative=True)
_SUN = Metric("sun_direction_deg", "Sun direction, °", 1)

NINE_SPHERES = Protocol(
    name="nine-spheres",
    summary="Weber et al.'s scene, as in EverLight's Tables 1 and 2: level 50° crops and linear "
    "renders with bounced light. Medians.",
    metrics=(
        Metric("si_rmse", "si-RMSE", 3),
        Metric("rmse", "RMSE", 3),
        Metric("angular_deg", "Angular, °", 2),
        Metric("psnr_db", "PSNR, dB", 2),
    ),
    fov_deg=(50.0, 50.0),
    outdoor_crops=3,
    level=0.45,
    encoding="gamma 2.4",
)
_FOV_OF_60_VERTICAL = math.degrees(2 * math.atan(4 / 3 * math.tan(math.radians(30))))
THREE_SPHERES = Protocol(
    name="three-spheres",
    summary="StyleLight's protocol, as in DiffusionLight and LuxDiT: one level crop, 60° high, and "
    "three spheres lit by maps that are first compressed and normalised. Means.",
    metrics=tuple(
        Metric(f"{sphere}_{key}", f"{label}, {sphere}", digits, "mean")
        for key, label, digits in (
            ("si_rmse", "si-RMSE", 3),
            ("angular_deg", "Angular °", 2),
            ("normalized_rmse", "Normalised RMSE", 3),
        )
        for sphere in SPHERES
    ),
    fov_deg=(_FOV_OF_60_VERTICAL, _FOV_OF_60_VERTICAL),
    crops=1,
    outdoor_crops=1,
    size=(192, 256),
    metering="panorama 99th percentile",
    level=0.9**2.4,
    encoding="gamma 2.4",
    scene="three spheres",
)
OURS = Protocol(
    name="ours",
    summary="What an artist sees first, on level 60° crops: shading, colour, exposure, how "
    "concentrated the light is (1 is as in the true map), and where the main light is and how "
    "strong. Medians, but for the two shares of crops.",
    metrics=(
        _RELATIVE,
        _COLOUR,
        Metric("exposure_stops", "Exposure, stops", 2),
        Metric("concentration", "Concentration", 2),
        Metric("light_direction_deg", "Main light, °", 1),
        _SUN,
        Metric("sun_strength_stops", "Sun strength, stops", 2),
        Metric("sun_found", "Suns found", 2, "mean"),
        Metric("sun_invented", "Suns invented", 2, "mean"),
    ),
    fov_deg=(60.0, 60.0),
)
CAMERA = Protocol(
    name="camera",
    summary="Tilted crops, 10° to 110° wide, landscape and portrait, pitched up to 45° and rolled "
    "up to 15°. No method is told the camera. Medians.",
    metrics=(
        _RELATIVE,
        _SUN,
        Metric("pitch_error_deg", "Pitch, °", 1),
        Metric("roll_error_deg", "Roll, °", 1),
        Metric("fov_error_deg", "Field of view, °", 1),
        Metric("fov_error_percent", "Field of view, %", 1),
    ),
    fov_deg=(10.0, 110.0),
    max_pitch_deg=45.0,
    max_roll_deg=15.0,
    portraits=True,
    camera_given=False,
    revision=1,
)
PROTOCOLS = {each.name: each for each in (NINE_SPHERES, THREE_SPHERES, OURS, CAMERA)}
# Crops are named by their yaw in whole degrees.
MAX_CROPS = 120


def choose_protocols(names: Sequence[str] = (), crops: int | None = None) -> list[Protocol]:
    """All of them if none is named. `crops` replaces each one's count for a panorama."""
    for name in names:
        if name not in PROTOCOLS:
            raise UsageError(f"'{name}' is not a protocol. Choose from {', '.join(PROTOCOLS)}.")
    chosen = [PROTOCOLS[name] for name in dict.fromkeys(names or PROTOCOLS)]
    if crops is None:
        return chosen
    if not 1 <= crops <= MAX_CROPS:
        raise UsageError(f"crops is {crops}; give a number from 1 to {MAX_CROPS}.")
    return [dataclasses.replace(each, crops=crops, outdoor_crops=crops) for each in chosen]
