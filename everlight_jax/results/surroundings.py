"""The guide of a result: the real panorama from which what the photo does not show is adapted."""

import dataclasses
import functools
import hashlib
import os
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.inference.types import Guides
from everlight_jax.io.guides import Bank
from everlight_jax.io.weights import StageWeights

VERSION = 1


@dataclasses.dataclass(frozen=True, repr=False)
class OwnGuide:
    """A user's panorama, made ready to guide any photo. Equal files give equal guides."""

    _data: bytes

    @classmethod
    def read(cls, path: str | os.PathLike) -> "OwnGuide":
        """From an HDR panorama or a 360° photo."""
        from everlight_jax.guides import own_guide

        bank = own_guide(path)
        labels = {"version": np.array([VERSION], np.int32), "name": _text_tensor(bank.names[0])}
        return cls(safetensors.numpy.save(bank.stage.params | labels))

    @classmethod
    def of(cls, guide: Any) -> "OwnGuide | None":
        if isinstance(guide, str | os.PathLike):
            return cls.read(guide)
        if guide is None or isinstance(guide, OwnGuide):
            return guide
        raise UsageError(f"guide is a {type(guide).__name__}; give the path of a panorama")

    @classmethod
    def from_bytes(cls, data: bytes) -> "OwnGuide":
        guide = cls(bytes(data))
        try:
            guide.bank.encoded(0)
        except (safetensors.SafetensorError, LookupError, ValueError) as error:
            raise EverLightError("The stored guide is damaged. Give its panorama again.") from error
        return guide

    def to_bytes(self) -> bytes:
        return self._data

    @property
    def name(self) -> str:
        return self.bank.names[0]

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self._data).hexdigest()

    @functools.cached_property
    def bank(self) -> Bank:
        tensors = safetensors.numpy.load(self._data)
        if tensors.pop("version")[0] > VERSION:
            raise EverLightError("The stored guide is of a newer format. Upgrade everlight-jax.")
        return Bank(StageWeights({"names": [_tensor_text(tensors.pop("name"))]}, tensors))

    def __repr__(self) -> str:
        return f"OwnGuide({self.name!r})"


@dataclasses.dataclass(frozen=True, eq=False)
class Surroundings:
    """One guide, lined up with one photo. It holds the image, so it needs no bank."""

    name: str
    image: bytes
    yaw_deg: float
    mirrored: float
    own: OwnGuide | None = None

    @classmethod
    def choose(
        cls, bank: Bank | None, ranked: Guides, seed: int, own: OwnGuide | None = None
    ) -> "Surroundings | None":
        """As `pipeline.choose_guide` does. `ranked` is of `own` if given, or else of `bank`."""
        bank = own.bank if own else bank
        if bank is None or not len(ranked.index):
            return None
        number, yaw_deg, mirrored = (each.item() for each in ranked.of_seed(seed))
        return cls(bank.names[number], bank.encoded(number), yaw_deg, mirrored, own)

    def tensors(self) -> dict[str, np.ndarray]:
        pose = {"guide_pose": np.array([self.yaw_deg, self.mirrored], np.float32)}
        if self.own:
            return pose | {"own_guide": np.frombuffer(self.own.to_bytes(), np.uint8)}
        image = np.frombuffer(self.image, np.uint8)
        return pose | {"guide_name": _text_tensor(self.name), "guide_image": image}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> "Surroundings | None":
        if "guide_pose" not in tensors:
            return None
        yaw_deg, mirrored = tensors["guide_pose"].tolist()
        if "own_guide" in tensors:
            own = OwnGuide.from_bytes(tensors["own_guide"].tobytes())
            return cls(own.name, own.bank.encoded(0), yaw_deg, mirrored, own)
        name, image = _tensor_text(tensors["guide_name"]), tensors["guide_image"].tobytes()
        return cls(name, image, yaw_deg, mirrored)


def _text_tensor(text: str) -> np.ndarray:
    """A file's name need not be valid Unicode."""
    return np.frombuffer(text.encode(errors="backslashreplace"), np.uint8)


def _tensor_text(tensor: np.ndarray) -> str:
    return tensor.tobytes().decode()
