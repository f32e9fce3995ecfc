"""What the edits of one estimate share, and its files in a result folder."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from everlight_jax.geometry.camera import Camera
from everlight_jax.inference.types import Guides, Prediction
from everlight_jax.io.photos import COPY_NAMES, Photo, read_copy
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results import storage
from everlight_jax.results.surroundings import OwnGuide, Surroundings
from everlight_jax.runtime.upload import SQUARE

_LIGHT_FIELDS = ("direction", "sigma", "color")


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    photo: Photo
    origin: storage.Origin | None  # None for a photo that came as pixels.
    prediction: Prediction
    guide: Surroundings | None  # None under weights that take none.
    view: Any  # The photo on the sphere, at the usual size of the map; on the device or the host.
    camera_source: dict[str, str]
    weights_hash: str
    # For a result that was opened: the photo's copy by name, so that saving loses no quality,
    copy: tuple[str, bytes] | None = None
    # and the hash of the lights.json that was read, which is therefore safe to replace.
    files_seen: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def own_guide(self) -> OwnGuide | None:
        return self.guide and self.guide.own

    def identity(self) -> storage.Origin:
        if self.origin:
            return self.origin
        return storage.Origin(hashlib.sha256(self.photo.values.tobytes()).hexdigest())


def write_state(folder: Path, state: State) -> None:
    camera, lights, ambient, scene, sun, guides, ceiling = state.prediction
    tensors: dict[str, Any] = {"camera": np.array(camera, np.float32), "scene": scene}
    tensors |= {"ambient": ambient, "sun_ceiling": np.array([ceiling], np.float32)}
    tensors |= dataclasses.asdict(lights)
    tensors |= {f"sun_{name}": value for name, value in dataclasses.asdict(sun).items()}
    tensors |= {f"guides_{name}": value for name, value in guides._asdict().items()}
    tensors |= state.guide.tensors() if state.guide else {}
    # For a new camera's estimate. How deep the night was would only tell of the time and place.
    if (elevation := state.photo.sun_elevation_deg) is not None:
        tensors["told_sun_elevation_deg"] = np.array([max(elevation, -1)], np.float32)
    # The view is mostly empty, so only the texels that the photo reaches are stored.
    view = np.asarray(state.view)
    seen = view[..., 3] > 0
    values = view[seen].astype(np.float32 if state.photo.is_linear else np.float16)
    tensors |= {"view_mask": np.packbits(seen), "view_values": values}
    data = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in tensors.items()})
    (folder / storage.STATE).write_bytes(data)
    if state.copy:
        (folder / state.copy[0]).write_bytes(state.copy[1])
    else:
        state.photo.write_copy(folder)


def read_state(folder: Path, record: storage.Record, hashes: dict[str, str]) -> State:
    """`hashes` are those of the files as they are now."""
    path = folder / storage.STATE
    if storage.STATE not in hashes or hashes[storage.STATE] != record.files[storage.STATE]:
        raise storage.damaged(path)
    try:
        tensors: dict[str, Any] = safetensors.numpy.load(path.read_bytes())
        prediction, view = _prediction(tensors), np.zeros((SQUARE, 2 * SQUARE, 4), np.float32)
        if (seen := tensors.get("view_texels")) is None:  # Format 1 listed them.
            seen = np.unpackbits(tensors["view_mask"]).view(bool)
        view.reshape(-1, 4)[seen] = tensors["view_values"]
        name = next(name for name in COPY_NAMES if name in record.files)
        sources, guide = dict(record.drawn["camera_source"]), Surroundings.from_tensors(tensors)
    except (
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        StopIteration,
    ) as error:
        raise storage.damaged(path) from error
    elevation = next(map(float, tensors.get("told_sun_elevation_deg", ())), None)
    photo = Photo(read_copy(folder / name).values, float(prediction.camera.aspect), None, elevation)
    return State(
        *(photo, record.origin, prediction, guide, view, sources, record.weights_sha256),
        copy=(name, (folder / name).read_bytes()),
        files_seen={name: hashes[name] for name in hashes.keys() & {storage.LIGHTS}},
    )


def _prediction(tensors: dict[str, Any]) -> Prediction:
    lights = Lights(*(tensors[name] for name in _LIGHT_FIELDS))
    if "sun_color" in tensors:
        sun = Lights(*(tensors[f"sun_{name}"] for name in _LIGHT_FIELDS))
        guides = Guides(*(tensors[f"guides_{name}"] for name in Guides._fields))
    else:  # Format 1 had neither, and its sun was the one light as narrow as this.
        is_sun = lights.sigma < 0.0201
        sun = jax.tree.map(lambda field: field[[is_sun.argmax()]], lights)
        sun, guides = Lights(sun.direction, sun.sigma, sun.color * is_sun.any()), Guides.none()
    camera, ceiling = (
        Camera(*tensors["camera"]),
        tensors.get("sun_ceiling", np.full(1, np.inf, "f4")),
    )
    return Prediction(camera, lights, tensors["ambient"], tensors["scene"], sun, guides, ceiling[0])
