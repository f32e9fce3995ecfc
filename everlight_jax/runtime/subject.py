"""A photo made ready for the networks."""

import hashlib
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from everlight_jax.geometry.camera import Camera
from everlight_jax.inference.pipeline import Inputs
from everlight_jax.io.photos import Photo, read_photo
from everlight_jax.results.storage import Origin
from everlight_jax.runtime.options import ANGLES, DEFAULT_WIDTH, Options

# Every photo becomes this one square, so that no size or shape compiles anything anew.
SQUARE = DEFAULT_WIDTH // 2
# The map's texels are filled from a finer one. From SQUARE, a busy photo is 3% off at the median.
DETAIL = 2 * SQUARE
_EVEN = np.arange(0, DETAIL, 2)  # `take` moves whole pixels, faster than a slice with a step.


class Subject(NamedTuple):
    photo: Photo
    # What the networks see. A result stores it as it is, so a reopened result edits identically.
    square: np.ndarray
    origin: Origin
    detail: np.ndarray | None = None  # Made while reading, and dropped once the map has it.

    @classmethod
    def read(cls, source: Any, origin: Origin | None = None) -> "Subject":
        photo = read_photo(source)
        detail = photo.resized(DETAIL, DETAIL)
        rows = detail[::2] + detail[1::2]
        square = (rows.take(_EVEN, axis=1) + rows.take(_EVEN + 1, axis=1)) / 4
        if photo.values.dtype.kind != "f":
            square = square.astype(np.float16)
        if origin is None and isinstance(source, str | os.PathLike):
            origin = Origin.of_file(Path(source))
        origin = origin or Origin(hashlib.sha256(square.data).hexdigest())
        return cls(photo, square, origin, detail)

    def inputs(self, options: Options) -> Inputs:
        angles = options.fov_deg or self.photo.fov_deg, options.pitch_deg, options.roll_deg
        fov, pitch, roll = (math.nan if angle is None else angle for angle in angles)
        square: Any = self.square
        return Inputs(square, Camera(fov, pitch, roll, self.photo.aspect))

    def camera_source(self, options: Options, estimates_camera: bool) -> dict[str, str]:
        """Where each angle of `inputs` comes from."""
        sources = dict.fromkeys(ANGLES, "model" if estimates_camera else "default")
        if self.photo.fov_deg is not None:
            sources["fov_deg"] = "exif"
        return sources | {name: "given" for name in ANGLES if getattr(options, name) is not None}
