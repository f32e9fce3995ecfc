"""One photo's map, lights and camera, and the edits of them."""

import dataclasses
import math
import os
import warnings
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.inference.pipeline import Inputs, Maps
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.lights_json import lights_document, write_lights
from everlight_jax.io.photos import MAX_SIDE, Photo
from everlight_jax.lights.edits import MAX_LIGHTS, shortest
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results import storage
from everlight_jax.results.preview import draw_preview
from everlight_jax.results.state import Basis, write_basis
from everlight_jax.runtime.options import ANGLES, Options
from everlight_jax.runtime.programs import Programs
from everlight_jax.runtime.subject import DETAIL, SQUARE


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Never changes: each `with_` method returns another, whose maps are made when first read."""

    programs: Programs
    basis: Basis
    lights: Lights  # No slot is empty. An estimate's come brightest first; an edit keeps its order.
    options: Options
    edited: bool = False
    known_maps: Maps | None = None

    @property
    def envmap(self) -> np.ndarray:
        """`[width / 2, width, 3]` float32: linear Rec.709 radiance in the photo's units."""
        return np.asarray(self.maps().envmap)

    @property
    def residual(self) -> np.ndarray:
        """The map less its lights, to go with real lamps."""
        return np.asarray(self.maps().residual)

    @property
    def camera(self) -> Camera:
        return Camera(*map(shortest, self.basis.prediction.camera))

    @property
    def camera_source(self) -> dict[str, str]:
        """For each angle: 'given', 'exif', 'model', or 'default' if the weights estimate none."""
        return dict(self.basis.camera_source)

    @property
    def photo(self) -> Photo:
        return self.basis.subject.photo

    @property
    def seed(self) -> int:
        return self.options.seed

    @property
    def width(self) -> int:
        return self.options.width

    @property
    def weights_hash(self) -> str:
        """The SHA-256 of the weights that made the maps."""
        return self.basis.weights_hash

    def with_lights(self, lights: Lights) -> "Result":
        """The same scene and seed under other lights, for one pass of the generator."""
        lights = lit(lights)
        if len(lights) > MAX_LIGHTS:
            raise UsageError(f"there are {len(lights)} lights; keep at most {MAX_LIGHTS}")
        if Counter(lights.listed()) == Counter(self.lights.listed()):
            return dataclasses.replace(self, lights=lights)
        return self._changed(lights=lights)

    def with_seed(self, seed: int) -> "Result":
        """Another texture under the same light."""
        options = dataclasses.replace(self.options, seed=seed)
        return self if options == self.options else self._changed(options=options)

    def with_width(self, width: int) -> "Result":
        """The same maps at another size, with the photo and the lights drawn at that size."""
        options = dataclasses.replace(self.options, width=width)
        return self if options == self.options else self._changed(options=options)

    def with_camera(
        self,
        fov_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
    ) -> "Result":
        """Estimates the lights anew for this camera. An angle that is left out stays as it is."""
        asked, camera = Options(fov_deg, pitch_deg, roll_deg), self.camera
        changes = {
            name: angle
            for name in ANGLES
            if (angle := getattr(asked, name)) is not None
            and shortest(angle) != getattr(camera, name)
        }
        if not changes:
            return self
        basis = self._predicted(camera._replace(**changes))
        sources = basis.camera_source | dict.fromkeys(changes, "given")
        view = np.asarray(self._view(basis.prediction.camera, SQUARE))
        basis = dataclasses.replace(basis, view=view, camera_source=sources)
        return self._changed(basis=basis, lights=lit(basis.prediction.lights))

    def maps(self) -> Maps:
        """Both maps. They are read-only, since results with equal maps share them."""
        maps: Any = self.known_maps
        if maps is None:
            prediction = self.basis.prediction._replace(lights=self.lights)
            height = self.width // 2
            view = self._view(self.camera, height) if height > SQUARE else self.basis.view
            maps = self.programs.synthesize(view, prediction, self.seed, height)
            object.__setattr__(self, "known_maps", maps)
        for each in maps:
            each.flags.writeable = False
        return maps

    def preview(self) -> Image.Image:
        """The photo, the map with its lights numbered, and spheres lit by it."""
        aspect = self.photo.aspect
        rows, columns = SQUARE / max(aspect, 1), SQUARE * min(aspect, 1)
        square = Photo(self.basis.subject.square.astype(np.float32), aspect)
        thumbnail = square.resized(math.ceil(rows), math.ceil(columns))
        return draw_preview(self.envmap, self.lights, thumbnail)

    def save(self, folder: str | os.PathLike, overwrite: bool = False) -> Path:
        """Writes a self-contained result into `folder`, all of it or nothing.

        Without `overwrite`, refuses to replace another photo's result or files edited by hand.
        """
        folder, origin = Path(folder), self.basis.subject.origin
        if not overwrite:
            storage.require_replaceable(folder, origin, self.basis.files_seen)
        if not np.isfinite(self.envmap.max()):
            raise EverLightError(f"{folder}: the map is not finite. Check the weights file.")
        # The preview numbers the lights as lights.json lists them.
        ranked = dataclasses.replace(self, lights=_ranked(self.lights), known_maps=self.maps())
        document = ranked.lights, self.camera, self.seed
        extra = {"camera_source": self.camera_source, "weights_sha256": self.weights_hash}
        asked = None if self.edited else dataclasses.asdict(self.options)
        drawn = lights_document(*document, **extra)
        record = storage.Record(origin, self.weights_hash, asked, self.width, drawn)
        with storage.new_result(folder, record) as draft:
            # Computed floats have no spare bits: ZIP would take 80 ms to save 4% of the bytes.
            write_hdr(draft / storage.ENVMAP, self.envmap, codec="none")
            write_hdr(draft / storage.RESIDUAL, self.residual, codec="none")
            write_lights(draft / storage.LIGHTS, *document, **extra)
            ranked.preview().save(
                draft / storage.PREVIEW, compress_level=1, compress_type=zlib.Z_RLE
            )
            write_basis(draft, self.basis)
        return folder

    def __repr__(self) -> str:
        angles = ", ".join(f"{name}={getattr(self.camera, name):.1f}" for name in ANGLES)
        return f"Result({len(self.lights)} lights, {angles}, seed={self.seed}, width={self.width})"

    def _changed(self, **changes: Any) -> "Result":
        if self.weights_hash != self.programs.weights_hash:
            warnings.warn(
                f"This result was made with other weights ({self.weights_hash[:12]}), so the "
                "texture changes. Use those weights to keep it.",
                stacklevel=3,
            )
            if "basis" not in changes:
                changes["basis"] = self._predicted(self.camera)
        return dataclasses.replace(self, edited=True, known_maps=None, **changes)

    def _predicted(self, camera: Camera) -> Basis:
        square: Any = self.basis.subject.square
        prediction = self.programs.predict(Inputs(square, camera))
        if camera == self.camera:
            # Other weights give a new texture, which is still matched to the same light.
            prediction = prediction._replace(ambient=self.basis.prediction.ambient)
        hashed = self.programs.weights_hash
        return dataclasses.replace(self.basis, prediction=prediction, weights_hash=hashed)

    def _view(self, camera: Camera, height: int) -> jax.Array:
        side = DETAIL if height == SQUARE else MAX_SIDE
        return self.programs.warp(self.photo.resized(side, side), camera, height)


def lit(lights: Lights) -> Lights:
    """Without the empty slots, and on the host."""
    lights = jax.tree.map(lambda field: np.asarray(field, np.float32), lights)
    return _select(lights, np.any(lights.color != 0, axis=-1))


def _ranked(lights: Lights) -> Lights:
    return _select(lights, np.argsort(np.negative(lights.strengths()), kind="stable"))


def _select(lights: Lights, index: Any) -> Lights:
    return jax.tree.map(lambda field: field[index], lights)
