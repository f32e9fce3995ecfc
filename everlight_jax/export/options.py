"""What a user chooses about an export."""

import dataclasses

import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.geometry.ground import HEIGHT_RANGE
from everlight_jax.io.hdr import COLORSPACES
from everlight_jax.io.primaries import rec709_from
from everlight_jax.lights.edits import check_range

FORMATS = ("exr", "hdr")


@dataclasses.dataclass(frozen=True)
class Options:
    lamps: bool = False  # Real lamps and the residual map, instead of the whole map.
    format: str = "exr"  # Of the map: one of FORMATS.
    spheres: bool = True  # The reference balls, so that the scene shows its light.
    camera_height: float | None = None  # In metres, instead of the placement's.
    colorspace: str = "rec709"  # Of the maps and the lamps: one of COLORSPACES.

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise UsageError(f"there is no map format '{self.format}'; use exr or hdr")
        if self.colorspace not in COLORSPACES:
            raise UsageError(f"there is no colour space '{self.colorspace}'; use rec709 or acescg")
        if self.colorspace != "rec709" and self.format == "hdr":
            raise UsageError("programs read a Radiance .hdr file as Rec.709; use exr for acescg")
        if self.camera_height is not None:
            check_range("the camera's height", self.camera_height, *HEIGHT_RANGE)

    @property
    def map_name(self) -> str:
        return f"{'residual' if self.lamps else 'envmap'}.{self.format}"

    @property
    def to_rec709(self) -> np.ndarray:
        """The matrix that converts a column of the export's RGB."""
        _, primaries = COLORSPACES[self.colorspace]
        return rec709_from(primaries).astype(np.float64).round(7) + 0.0
