"""Weights files: safetensors, with each stage's config in the metadata."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from everlight_jax.errors import EverLightError
from everlight_jax.io.buckets import as_path, local_copy, whole_file

VERSION = 2  # In format 1, no config had a `kind`.
SHIPPED = Path(__file__).parents[1] / "weights" / "base.safetensors"
# One entry holds all the metadata: safetensors orders several at random, which would vary the hash.
METADATA_KEY = "everlight"


@dataclass(frozen=True)
class StageWeights:
    config: dict[str, Any]  # JSON values; sequences load as tuples.
    params: dict[str, Any]  # Nested dictionaries of arrays.


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str
    stages: dict[str, StageWeights]

    def require(self, stage: str) -> StageWeights:
        if stage not in self.stages:
            raise EverLightError(
                f"{self.path}: holds no {stage}. Train one into the same workdir with `everlight "
                f"train {stage}`, or add the shipped one with `everlight weights shipped "
                f"{self.path} --out FILE`."
            )
        return self.stages[stage]


def save_weights(path: str | os.PathLike[str], stages: Mapping[str, StageWeights]) -> None:
    tensors = {
        f"{stage}/{name}": _compact(np.asarray(value))
        for stage, weights in stages.items()
        for name, value in flatten_dict(weights.params, sep="/").items()
    }
    header = {"version": VERSION, "stages": {name: stage.config for name, stage in stages.items()}}
    data = safetensors.numpy.save(tensors, {METADATA_KEY: json.dumps(header, sort_keys=True)})
    with whole_file(as_path(path)) as temporary:
        temporary.write_bytes(data)


def load_weights(path: str | os.PathLike[str] | None = None) -> Weights:
    """Reads a weights file, or the shipped one, with parameters as float32 NumPy arrays."""
    path = SHIPPED if path is None else as_path(path)
    with local_copy(path) as local:
        return _read(path, local)


def _read(path: Path, local: Path) -> Weights:
    remedy = "Give a weights.safetensors written by `everlight train`."
    if not local.is_file():
        raise EverLightError(f"{path}: no such file. {remedy}")
    try:
        with local.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        with safetensors.safe_open(local, "numpy") as file:
            header = json.loads((file.metadata() or {})[METADATA_KEY], object_hook=_with_tuples)
            if header["version"] > VERSION:
                raise EverLightError(
                    f"{path}: weights of format {header['version']}, and this release reads up to "
                    f"{VERSION}. Upgrade everlight-jax."
                )
            tensors = {name: _widen(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        params = unflatten_dict(tensors, sep="/")
        stages = {
            name: StageWeights(config, params[name]) for name, config in header["stages"].items()
        }
    except OSError as error:
        raise EverLightError(f"{path}: cannot be read ({error.strerror}). {remedy}") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise EverLightError(f"{path}: damaged, or not EverLight weights. {remedy}") from error
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise EverLightError(f"{path}: holds values that are not finite. {remedy}")
    return Weights(path, digest, stages)


def average_stage(files: Sequence[Weights], name: str) -> StageWeights:
    """The mean over the files that hold the stage, which should be snapshots of one run."""
    first, *others = (each for each in files if name in each.stages)
    for other in others:
        if other.stages[name].config != first.stages[name].config:
            raise EverLightError(
                f"{other.path}: its {name} is not the network in {first.path}. Average snapshots "
                "of one run."
            )
    trees = (each.stages[name].params for each in (first, *others))
    mean = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *trees)
    return StageWeights(first.stages[name].config, mean)


def _compact(tensor: np.ndarray) -> np.ndarray:
    """Half floats for a large tensor that they hold to 0.1%. Small ones would save nothing."""
    if np.issubdtype(tensor.dtype, np.integer) or tensor.dtype == bool:
        return tensor.copy(order="C")
    tensor = tensor.astype(np.float32, order="C")
    if tensor.size < 1024 or np.abs(tensor).max() > np.finfo(np.float16).max:
        return tensor
    half = tensor.astype(np.float16)
    return half if np.linalg.norm(half - tensor) <= 1e-3 * np.linalg.norm(tensor) else tensor


def _widen(tensor: np.ndarray) -> np.ndarray:
    return tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor


def _with_tuples(entries: dict[str, Any]) -> dict[str, Any]:
    """Linen modules must be hashable, and JSON gives lists."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {key: frozen(value) for key, value in entries.items()}
