"""A photo that has been read, with what was asked for it."""

import dataclasses
import hashlib
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

from everlight_jax.geometry.camera import Camera
from everlight_jax.inference.types import Inputs, PredictorStage, SunHint
from everlight_jax.io.photos import Photo, read_photo
from everlight_jax.results.storage import Origin
from everlight_jax.results.surroundings import OwnGuide
from everlight_jax.runtime.options import ANGLES, SUN_PRESENCE, Options


class Request(NamedTuple):
    photo: Photo
    options: Options
    origin: Origin | None = None  # None for pixels, which are hashed only if they are saved.
    guide: OwnGuide | None = None

    @classmethod
    def read(
        cls,
        source: Any,
        options: Options,
        origin: Origin | None = None,
        guide: OwnGuide | None = None,
    ) -> "Request":
        source = source.read() if hasattr(source, "read") else source
        photo = read_photo(source)
        if origin is None and isinstance(source, str | os.PathLike):
            origin = Origin.of_file(Path(source))
        elif isinstance(source, bytes):
            origin = Origin(hashlib.sha256(source).hexdigest())
        return cls(photo, options, origin, guide)

    def inputs(self, square: Any) -> Inputs:
        photo, options = self.photo, self.options
        angles = options.fov_deg or photo.fov_deg, options.pitch_deg, options.roll_deg
        fov, pitch, roll = (math.nan if angle is None else angle for angle in angles)
        elevation = math.nan if photo.sun_elevation_deg is None else photo.sun_elevation_deg
        sun = SunHint(SUN_PRESENCE[options.sun], elevation)
        return Inputs(square, Camera(fov, pitch, roll, photo.aspect), sun, float(photo.is_linear))

    def camera_source(self, predictor: PredictorStage) -> dict[str, str]:
        """Where each angle of `inputs` comes from."""
        sources = dict.fromkeys(ANGLES, "model" if predictor.estimates_camera else "default")
        if self.photo.fov_deg is not None:
            sources["fov_deg"] = "exif"
        given = (name for name in ANGLES if getattr(self.options, name) is not None)
        return sources | dict.fromkeys(given, "given")


def asked_for(options: Options, guide: OwnGuide | None) -> dict[str, Any]:
    """As a record holds it, by which a rerun knows a finished photo."""
    return dataclasses.asdict(options) | {"guide": guide and guide.sha256}
