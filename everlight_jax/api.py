"""`load` and `Model`: photos in, results out."""

import dataclasses
import functools
import io
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from everlight_jax import streams
from everlight_jax.cache import use_compilation_cache
from everlight_jax.errors import UsageError
from everlight_jax.io.photos import read_photo
from everlight_jax.io.weights import load_weights
from everlight_jax.results.lighting import Lighting
from everlight_jax.results.result import Result, off_device
from everlight_jax.results.surroundings import OwnGuide
from everlight_jax.runtime.devices import choose_batching, find_devices
from everlight_jax.runtime.options import DEFAULT_WIDTH, Options
from everlight_jax.runtime.programs import LoadedWeights, Programs
from everlight_jax.runtime.requests import Request

EachAngle = float | Sequence[float | None] | None
GuideSource = str | os.PathLike | OwnGuide | None


def load(weights: str | os.PathLike | None = None, device: str | None = None) -> "Model":
    """The shipped model, or the one in a weights file, on 'cpu', 'gpu', 'tpu' or the best found."""
    use_compilation_cache()
    devices, loaded = find_devices(device), LoadedWeights(load_weights(weights))
    return Model([Programs(loaded, each) for each in devices])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    programs: Sequence[Programs]  # For each device.

    @property
    def weights_hash(self) -> str:
        return self.programs[0].weights.sha256

    @property
    def devices(self) -> Sequence[Any]:
        return [each.device for each in self.programs]

    def estimate(
        self,
        photo: Any,
        fov_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        seed: int = 0,
        width: int = DEFAULT_WIDTH,
        *,
        sun: str = "auto",
        guide: GuideSource = None,
    ) -> Result:
        """`photo` is a path, a file's bytes, an open file, a Pillow image, a `Photo` or an array.

        An angle that is not given comes from the photo's EXIF, or else from the model. `guide` is
        a panorama of your own, which gives the surroundings and the lamps in place of the bank.
        """
        options = Options(fov_deg, pitch_deg, roll_deg, seed, width, sun)
        request = Request.read(photo, options, guide=self.own_guide(guide))
        return streams.estimate_batch(self.programs[0], [request])[0]

    def estimate_lights(
        self,
        photo: Any,
        fov_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        *,
        sun: str = "auto",
        guide: GuideSource = None,
    ) -> Lighting:
        """The lights, camera and harmonics of `estimate`, without the generator or a map."""
        options = Options(fov_deg, pitch_deg, roll_deg, sun=sun)
        request = Request.read(photo, options, guide=self.own_guide(guide))
        return streams.estimate_batch(self.programs[0], [request], lights_only=True)[0]

    def estimate_batch(
        self,
        photos: Iterable[Any],
        fov_deg: EachAngle = None,
        pitch_deg: EachAngle = None,
        roll_deg: EachAngle = None,
        seed: int | Sequence[int] = 0,
        width: int = DEFAULT_WIDTH,
        batch_size: int | None = None,
        *,
        sun: str | Sequence[str] = "auto",
        guide: GuideSource = None,
    ) -> list[Result]:
        """`estimate` for photos of any sizes, on all the devices, with `batch_size` on each.

        An angle, the seed or the sun is one value for all the photos, or one for each.
        """
        _require_many(photos, "estimate_batch")
        photos = list(map(_detached, photos))
        given = {"fov_deg": fov_deg, "pitch_deg": pitch_deg, "roll_deg": roll_deg, "seed": seed}
        given |= {"width": width, "sun": sun}
        columns = [_for_each(name, value, len(photos)) for name, value in given.items()]
        options = [Options(*row) for row in zip(*columns, strict=True)]
        batching = choose_batching(self.devices, len(photos), width, batch_size)
        items, results = zip(photos, options, strict=True), []
        read = functools.partial(_read, self.own_guide(guide))
        for _, outcome in streams.estimate_stream(self.programs, items, read, batching):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(off_device(outcome))
        return results

    def stream(
        self,
        photos: Iterable[Any],
        lights_only: bool = False,
        *,
        fov_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        seed: int = 0,
        width: int = DEFAULT_WIDTH,
        sun: str = "auto",
        guide: GuideSource = None,
        batch_size: int | None = None,
    ) -> Iterator[Any]:
        """A `Result`, or with `lights_only` a `Lighting`, for each photo, lazily and in order.

        A photo that cannot be read yields its `EverLightError` instead, and the others go on.
        """
        _require_many(photos, "stream")
        options = Options(fov_deg, pitch_deg, roll_deg, seed, width, sun)
        count = len(photos) if isinstance(photos, Sized) else None
        batching = choose_batching(self.devices, count, width, batch_size)
        items = ((_detached(photo), options) for photo in photos)
        read = functools.partial(_read, self.own_guide(guide))
        outcomes = streams.estimate_stream(self.programs, items, read, batching, lights_only)
        return (
            streams.as_photo_error(f"photo {number}", each) if isinstance(each, Exception) else each
            for number, (_, each) in enumerate(outcomes)
        )

    def own_guide(self, guide: GuideSource) -> OwnGuide | None:
        """Reads a panorama once, to give as `guide` for many photos."""
        self.programs[0].check(guide=guide)
        return OwnGuide.of(guide)

    def open(self, folder: str | os.PathLike) -> Result:
        """A saved result, with whatever has since been typed into its lights.json applied."""
        return Result.open(self.programs[0], Path(folder))

    def __repr__(self) -> str:
        return f"Model(weights {self.weights_hash[:12]}, on {list(self.devices)})"


def _require_many(photos: Any, method: str) -> None:
    is_one = isinstance(photos, str | bytes | os.PathLike | io.IOBase)
    if is_one or not isinstance(photos, Iterable) or getattr(photos, "ndim", 4) in (2, 3):
        raise UsageError(f"{method} takes many photos, such as a list. For one, call estimate.")


def _detached(photo: Any) -> Any:
    """Taken at once, since the source may close a file or refill an array before its next photo."""
    try:
        if isinstance(photo, str | bytes | os.PathLike):
            return photo
        if isinstance(photo, bytearray | memoryview):
            return bytes(photo)
        return photo.read() if hasattr(photo, "read") else read_photo(photo)
    except Exception as error:
        return error


def _read(guide: OwnGuide | None, item: tuple[Any, Options]) -> Request:
    if isinstance(item[0], Exception):
        raise item[0]
    return Request.read(*item, guide=guide)


def _for_each(name: str, value: Any, count: int) -> list[Any]:
    values = [value] * count if np.ndim(value) == 0 else list(value)
    if len(values) != count:
        raise UsageError(f"{name} has {len(values)} values; give one, or all {count}")
    return values
