"""`load` and `Model`: photos in, results out."""

import dataclasses
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from everlight_jax.cache import use_compilation_cache
from everlight_jax.errors import UsageError
from everlight_jax.inference.pipeline import Maps
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import parse_lights, read_lights
from everlight_jax.io.weights import load_weights
from everlight_jax.results import storage
from everlight_jax.results.result import Result, lit
from everlight_jax.results.state import Basis, read_basis
from everlight_jax.runtime.options import DEFAULT_WIDTH, Options
from everlight_jax.runtime.programs import Programs, choose_batch_size, find_devices
from everlight_jax.runtime.subject import Subject
from everlight_jax.runtime.threads import read_ahead

EachAngle = float | Sequence[float | None] | None


def load(weights: str | os.PathLike | None = None, device: str | None = None) -> "Model":
    """The shipped model, or the one in a weights file, on 'cpu', 'gpu', 'tpu' or the best found."""
    use_compilation_cache()
    devices = find_devices(device)
    return Model(Programs(load_weights(weights), devices))


@dataclasses.dataclass(frozen=True, repr=False)
class Model:
    programs: Programs

    @property
    def weights_hash(self) -> str:
        return self.programs.weights_hash

    @property
    def devices(self) -> Sequence[Any]:
        return self.programs.devices

    def estimate(
        self,
        photo: Any,
        fov_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        seed: int = 0,
        width: int = DEFAULT_WIDTH,
    ) -> Result:
        """`photo` is a path, a Pillow image, a `Photo` or an sRGB array.

        An angle that is not given comes from the photo's EXIF, or else from the model.
        """
        options = Options(fov_deg, pitch_deg, roll_deg, seed, width)
        return self.run([(Subject.read(photo), options)], 1)[0]

    def estimate_batch(
        self,
        photos: Iterable[Any],
        fov_deg: EachAngle = None,
        pitch_deg: EachAngle = None,
        roll_deg: EachAngle = None,
        seed: int | Sequence[int] = 0,
        width: int = DEFAULT_WIDTH,
        batch_size: int | None = None,
    ) -> list[Result]:
        """`estimate` for photos of any sizes, on all the devices, with `batch_size` on each.

        An angle or the seed is one value for all the photos, or one for each.
        """
        if isinstance(photos, str | os.PathLike) or getattr(photos, "ndim", 4) < 4:
            raise UsageError("estimate_batch takes a list of photos. For one, call estimate.")
        photos = list(photos)
        given = {"fov_deg": fov_deg, "pitch_deg": pitch_deg, "roll_deg": roll_deg, "seed": seed}
        columns = [_for_each(name, value, len(photos)) for name, value in given.items()]
        options = [Options(*row, width=width) for row in zip(*columns, strict=True)]
        size = choose_batch_size(self.devices, options, batch_size)
        subjects = (reading.result() for _, reading in read_ahead(Subject.read, photos, size))
        groups = _grouped(zip(subjects, options, strict=True), size)
        return [result for group in groups for result in self.run(group, size)]

    def run(self, group: Sequence[tuple[Subject, Options]], size: int) -> list[Result]:
        """One step for up to `size` photos that have been read."""
        programs, results = self.programs, []
        outputs = programs.estimate(group, size)
        for (subject, options), (prediction, view, maps) in zip(group, outputs, strict=True):
            sources = subject.camera_source(options, programs.networks.predictor.estimates_camera)
            subject = subject._replace(detail=None)
            basis = Basis(subject, prediction, view, sources, self.weights_hash)
            lights = lit(prediction.lights)
            maps = Result(programs, basis, lights, options, False, maps).maps()
            # A result that is kept holds none of the device's memory.
            basis = dataclasses.replace(basis, view=np.asarray(view))
            results.append(Result(programs, basis, lights, options, False, maps))
        return results

    def open(self, folder: str | os.PathLike) -> Result:
        """A saved result, with whatever has since been typed into its lights.json applied."""
        folder = Path(folder)
        record = storage.read_record(folder)
        hashes = storage.fingerprints(folder, record)
        basis, typed = read_basis(folder, record, hashes), read_lights(folder / storage.LIGHTS)
        maps: Any = [read_hdr(folder / name) for name in (storage.ENVMAP, storage.RESIDUAL)]
        try:
            drawn = parse_lights(json.dumps(record.drawn).encode())
            chosen: Any = (record.options or {}) | {"seed": drawn.seed, "width": record.width}
            options = Options(**chosen)
        except (UsageError, TypeError) as error:
            raise storage.damaged(folder / storage.RECORD) from error
        edited = record.options is None or hashes != record.files
        result = Result(self.programs, basis, drawn.lights, options, edited, Maps(*maps))
        if typed.camera:
            result = result.with_camera(*map(float, typed.camera[:3]))
        return result.with_lights(typed.lights).with_seed(
            options.seed if typed.seed is None else typed.seed
        )

    def __repr__(self) -> str:
        return f"Model(weights {self.weights_hash[:12]}, on {list(self.devices)})"


def _for_each(name: str, value: Any, count: int) -> list[Any]:
    values = [value] * count if np.ndim(value) == 0 else list(value)
    if len(values) != count:
        raise UsageError(f"{name} has {len(values)} values; give one, or all {count}")
    return values


def _grouped(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    while group := list(itertools.islice(items, size)):
        yield group
