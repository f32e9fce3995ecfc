"""The two kinds of method that the command scores: our model, and a folder of anyone's maps."""

import math
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from everlight_jax.api import Model
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.evaluation.crops import MAP_HEIGHT, Crop, Shot
from everlight_jax.evaluation.scoring import Estimate
from everlight_jax.geometry.resize import turn_map
from everlight_jax.io.files import find_files
from everlight_jax.io.panoramas import PANORAMA_SUFFIXES, read_panorama
from everlight_jax.results.storage import ENVMAP

_turn = jax.jit(turn_map)


class ModelMethod:
    """The whole pipeline, as `everlight estimate` runs it on the crop's file."""

    def __init__(self, model: Model) -> None:
        self.model, self._turns = model, threading.Lock()

    def __call__(self, crop: Crop) -> Estimate:
        camera = crop.camera
        fov, pitch, roll = (None, None, None) if camera is None else map(float, camera[:3])
        with self._turns:
            result = self.model.estimate(crop.image, fov, pitch, roll)
            return Estimate(result.envmap, result.camera)

    def record(self) -> dict[str, Any]:
        return {"weights_sha256": self.model.weights_hash}


class FolderMethod:
    """Reads `CROP.exr` (or any panorama format) or `CROP/envmap.exr` for each crop.

    `yaw_deg` is the azimuth, right of their centre, at which the maps show the photo's heading.
    """

    def __init__(self, folder: Path, shots: Iterable[Shot], yaw_deg: float = 0.0) -> None:
        if not math.isfinite(yaw_deg):
            raise UsageError(f"the yaw is {yaw_deg}; give degrees, like -90.")
        self.folder, self.yaw_deg, self.repaired = folder, yaw_deg, set[str]()
        available: dict[str, Path] = {}
        # Where a crop has several files, HDR formats win: the others are previews.
        files = find_files(folder, PANORAMA_SUFFIXES)
        for path in sorted(files, key=lambda each: PANORAMA_SUFFIXES.index(each.suffix.lower())):
            below = path.relative_to(folder)
            name = below.parent if path.name == ENVMAP else below.with_suffix("")
            available.setdefault(name.as_posix(), path)
        names = [shot.name for shot in shots]
        if missing := [name for name in names if name not in available]:
            raise EverLightError(
                f"{folder}: has no map for {len(missing)} of {len(names)} crops, such as "
                f"{missing[0]}.exr. Add them, or give the --seed and --protocol of its crops."
            )
        self.files = {name: available[name] for name in names}

    def __call__(self, crop: Crop) -> Estimate:
        panorama = read_panorama(self.files[crop.name], MAP_HEIGHT)
        if panorama.repaired:
            self.repaired.add(crop.name)
        radiance = panorama.radiance
        return Estimate(_turn(radiance, np.float32(self.yaw_deg)) if self.yaw_deg else radiance)

    def record(self) -> dict[str, Any]:
        if self.repaired:
            warnings.warn(
                f"{self.folder}: repaired negative, NaN or infinite values in {len(self.repaired)} "
                "of its maps, which results.json lists.",
                stacklevel=2,
            )
        return {
            "folder": str(self.folder),
            "yaw_deg": self.yaw_deg,
            "repaired": sorted(self.repaired),
        }
