"""What all the edits of one estimate share, and its files in a result folder."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from everlight_jax.geometry.camera import Camera
from everlight_jax.inference.types import Guides, Prediction
from everlight_jax.io.photos import COPY_NAMES, read_photo
from everlight_jax.lights.edits import Light
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results import storage
from everlight_jax.runtime.subject import SQUARE, Subject


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    subject: Subject
    prediction: Prediction
    view: np.ndarray  # The photo on the sphere, at the usual size of the map.
    camera_source: dict[str, str]
    weights_hash: str
    # For a result that was opened: the photo's copy by name, so that saving loses no quality,
    copy: tuple[str, bytes] | None = None
    # and the hash of the lights.json that was read, which is therefore safe to replace.
    files_seen: dict[str, str] = dataclasses.field(default_factory=dict)


def write_basis(folder: Path, basis: Basis) -> None:
    camera, lights, ambient, scene, _, _ = basis.prediction
    tensors = {"square": basis.subject.square, "ambient": ambient, "scene": scene}
    tensors |= {"camera": np.array(camera, np.float32), **dataclasses.asdict(lights)}
    # The view is mostly empty, so only the texels that the photo reaches are stored.
    seen = np.flatnonzero(basis.view[..., 3]).astype(np.int32)
    tensors |= {"view_texels": seen, "view_values": basis.view.reshape(-1, 4)[seen]}
    data = safetensors.numpy.save(jax.tree.map(np.ascontiguousarray, tensors))
    (folder / storage.STATE).write_bytes(data)
    if basis.copy:
        (folder / basis.copy[0]).write_bytes(basis.copy[1])
    else:
        basis.subject.photo.write_copy(folder)


def read_basis(folder: Path, record: storage.Record, hashes: dict[str, str]) -> Basis:
    """`hashes` are those of the files as they are now."""
    path = folder / storage.STATE
    if storage.STATE not in hashes or hashes[storage.STATE] != record.files[storage.STATE]:
        raise storage.damaged(path)
    try:
        tensors: dict[str, Any] = safetensors.numpy.load(path.read_bytes())
        camera, square = Camera(*tensors["camera"]), tensors["square"].reshape(SQUARE, SQUARE, 4)
        lights = Lights(tensors["direction"], tensors["sigma"], tensors["color"])
        sun = Lights.of([Light(0, 90, 1, (0, 0, 0))])
        prediction = Prediction(
            camera, lights, tensors["ambient"], tensors["scene"], sun, Guides.none()
        )
        view = np.zeros((SQUARE, 2 * SQUARE, 4), np.float32)
        view.reshape(-1, 4)[tensors["view_texels"]] = tensors["view_values"]
        name = next(name for name in COPY_NAMES if name in record.files)
        sources = dict(record.drawn["camera_source"])
    except (
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        StopIteration,
    ) as error:
        raise storage.damaged(path) from error
    photo = dataclasses.replace(read_photo(folder / name), aspect=float(camera.aspect))
    subject, copy = Subject(photo, square, record.origin), (name, (folder / name).read_bytes())
    seen = {name: hashes[name] for name in hashes.keys() & {storage.LIGHTS}}
    return Basis(subject, prediction, view, sources, record.weights_sha256, copy, seen)
