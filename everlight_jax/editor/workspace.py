"""The photos that are open in the editor, and what the page asks about them.

The page owns the edits. Each request carries a whole lights.json, so that undo, reloading and
several tabs need nothing of the server but the photo.
"""

import contextlib
import dataclasses
import secrets
import threading
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from everlight_jax import export
from everlight_jax.api import Model
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.resize import resize_map
from everlight_jax.io.hdr import HALF_MAX
from everlight_jax.io.lights_json import LightsFile, lights_document
from everlight_jax.lights.edits import shortest
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results.result import Result
from everlight_jax.runtime.options import DEFAULT_WIDTH

MAX_OPEN = 16
TEXTURE_HEIGHTS = (DEFAULT_WIDTH // 2, 32)


@dataclasses.dataclass
class OpenPhoto:
    name: str
    original: Result
    # A new camera costs a pass of the predictor, which the edits under that camera share.
    aimed: Result


class Workspace:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.photos: dict[str, OpenPhoto] = {}
        self.first: dict[str, Any] | None = None
        # Two passes at once would only make both late.
        self._turn = threading.Lock()

    def warm_up(self) -> None:
        """Compiles in the background while the user looks for a photo."""

        def run() -> None:
            # Whatever is wrong will be reported when the first photo meets it.
            with self._turn, contextlib.suppress(EverLightError):
                _pack(self.model.estimate(np.full((8, 8, 3), 128, np.uint8)).residual)

        threading.Thread(target=run).start()

    def open_first(self, source: Path) -> None:
        self.first = self.open(source, source.absolute().name)

    def open(self, source: Path, name: str) -> dict[str, Any]:
        """Opens a photo or a result folder, and returns the page's first state for it."""
        with self._turn:
            result = self.model.open(source) if source.is_dir() else self.model.estimate(source)
        key, first = secrets.token_urlsafe(12), self.first and self.first["id"]
        self.photos[key] = OpenPhoto(name, result, result)
        for oldest in [each for each in list(self.photos) if each != first][:-MAX_OPEN]:
            self.photos.pop(oldest, None)
        estimated = set(result.lights.listed()) == set(_estimated(result).listed())
        notice = ""
        if result.weights_hash != self.model.weights_hash:
            notice = f"{name} was made with other weights, so an edit changes its texture."
        extra = {"id": key, "name": name, "estimated": estimated, "notice": notice}
        return lights_document(result.lights, result.camera, result.seed, **extra)

    def find(self, key: str) -> OpenPhoto:
        if key not in self.photos:
            raise EverLightError("The server no longer holds this photo. Open it again.")
        return self.photos[key]

    def estimate(self, key: str, state: LightsFile) -> dict[str, Any]:
        """The lights that the model finds under the state's camera."""
        with self._turn:
            return lights_document(_estimated(self._aimed(key, state)))

    def texture(self, key: str, state: LightsFile) -> bytes:
        """The residual map, small in float32 and then whole in float16. The page adds lights."""
        with self._turn:
            residual = self._edited(key, state).with_width(DEFAULT_WIDTH).residual
            return b"".join(each.tobytes() for each in jax.device_get(_pack(residual)))

    def download(
        self, key: str, state: LightsFile, to: str, width: int, lamps: bool, scratch: Path
    ) -> tuple[Path, str]:
        """A file within `scratch`, and the ending of the name to offer it under."""
        with self._turn:
            result = self._edited(key, state).with_width(width)
        folder = scratch / "files"
        if to == "result":
            result.save(folder)
        else:
            export.export(result, to, folder, export.Options(lamps))
        files = list(folder.glob("[!.]*"))
        if len(files) == 1:
            return files[0], files[0].suffix
        with zipfile.ZipFile(archive := scratch / "files.zip", "w") as packed:
            for file in files:
                packed.write(file, file.name)
        return archive, f"-{to}.zip"

    def _aimed(self, key: str, state: LightsFile) -> Result:
        photo = self.find(key)
        angles = tuple(map(shortest, (state.camera or photo.original.camera)[:3]))
        if angles != photo.aimed.camera[:3]:
            photo.aimed = photo.original.with_camera(*angles)
        return photo.aimed

    def _edited(self, key: str, state: LightsFile) -> Result:
        result = self._aimed(key, state).with_lights(state.lights)
        return result if state.seed is None else result.with_seed(state.seed)


def _estimated(result: Result) -> Lights:
    return result.estimated_lights


@jax.jit
def _pack(residual: Any) -> tuple[Any, Any]:
    residual = residual.clip(max=HALF_MAX)
    return resize_map(residual, TEXTURE_HEIGHTS[1]), residual.astype(np.float16)
