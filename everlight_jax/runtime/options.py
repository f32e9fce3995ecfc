"""What a caller may choose for one photo, checked before any work is done."""

import dataclasses
import math
import operator
from typing import Any

from everlight_jax.errors import UsageError
from everlight_jax.io.lights_json import CAMERA_RANGES, MAX_SEED
from everlight_jax.lights.edits import check_range

ANGLES = ("fov_deg", "pitch_deg", "roll_deg")
DEFAULT_WIDTH, MIN_WIDTH, MAX_WIDTH = 1024, 64, 8192
SUN_PRESENCE = {"auto": math.nan, "yes": 1.0, "no": 0.0}


@dataclasses.dataclass(frozen=True)
class Options:
    """An angle that is None comes from the photo's EXIF, or else from the model."""

    fov_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    seed: int = 0
    width: int = DEFAULT_WIDTH
    sun: str = "auto"

    def __post_init__(self) -> None:
        for name in ANGLES:
            if (angle := getattr(self, name)) is not None:
                check_range(name, angle, *CAMERA_RANGES[name])
                object.__setattr__(self, name, float(angle))
        object.__setattr__(self, "seed", _whole("seed", self.seed, 0, MAX_SEED))
        object.__setattr__(self, "width", _whole("width", self.width, MIN_WIDTH, MAX_WIDTH))
        if isinstance(self.sun, bool):
            object.__setattr__(self, "sun", "yes" if self.sun else "no")
        if self.sun not in SUN_PRESENCE:
            raise UsageError(f"sun is {self.sun!r}; give auto, yes or no")
        if self.width % 2:
            raise UsageError(f"width is {self.width}; give an even number, since a map is 2:1")


def _whole(name: str, value: Any, lowest: int, highest: int) -> int:
    if not hasattr(value, "__index__") or not lowest <= value <= highest:
        raise UsageError(f"{name} is {value}; give a whole number from {lowest} to {highest}")
    return operator.index(value)
