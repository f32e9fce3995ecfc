"""A built dataset on disk: TFDS records of panoramas, and an index of what each one is."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from everlight_jax.data.batch import DARKEST, Panoramas
from everlight_jax.errors import EverLightError
from everlight_jax.lights.gaussians import Lights

VERSION = 1
INDEX = "index.json"

# TFDS would ask its public bucket about every dataset, and ours are not there.
gcs_utils._is_gcs_disabled = True


@dataclass(frozen=True)
class Item:
    name: str
    location: str
    lifted: bool
    repaired: int  # Values that were negative or not finite.


@dataclass(frozen=True)
class Index:
    source: str  # What the dataset was built from.
    height: int
    splits: dict[str, list[Item]]  # In the order of the records.
    skipped: list[str]  # A message for each file that could not be used.
    duplicates: list[list[str]]  # Pairs of names.
    withheld: list[str]  # Training panoramas that are never drawn: they repeat a held-out one.

    def write(self, folder: Path) -> None:
        entries = {"version": VERSION, **dataclasses.asdict(self)}
        (folder / INDEX).write_text(json.dumps(entries, indent=1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Index":
        path = folder / INDEX
        try:
            entries = json.loads(path.read_bytes())
            if (version := entries.pop("version")) > VERSION:
                raise EverLightError(
                    f"{path}: a dataset of format {version}, and this release reads up to "
                    f"{VERSION}. Upgrade everlight-jax."
                )
            splits = entries.pop("splits")
            items = {name: [Item(**item) for item in split] for name, split in splits.items()}
            return cls(splits=items, **entries)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise EverLightError(f"{path}: damaged. Delete the dataset and build it.") from error


def find_dataset(root: Path) -> Path | None:
    """The folder of records in `root`, which TFDS puts at NAME/VERSION."""
    found = [*root.glob(INDEX), *sorted(root.glob(f"*/{VERSION}.0.0/{INDEX}"))]
    if not found and (newer := sorted(root.glob(f"*/*.0.0/{INDEX}"))):
        return newer[-1].parent
    return found[0].parent if found else None


def record_features(height: int, slots: int) -> tfds.features.FeaturesDict:
    def tensor(dtype: Any, *shape: int) -> tfds.features.Tensor:
        # As lists of numbers, a map would take a hundred times longer to parse.
        return tfds.features.Tensor(shape=shape, dtype=dtype, encoding="bytes")

    return tfds.features.FeaturesDict(
        {
            "name": tfds.features.Text(),
            "log_radiance": tensor(np.float16, height, 2 * height, 3),
            "valid": tensor(np.uint8, height, 2 * height),
            "light_direction": tensor(np.float32, slots, 3),
            "light_sigma": tensor(np.float32, slots),
            "light_color": tensor(np.float32, slots, 3),
            "threshold": np.float32,
            "outdoor": np.int32,
            "lifted": np.bool_,
        }
    )


def to_record(name: str, panorama: Panoramas) -> dict[str, Any]:
    return {
        "name": name,
        "log_radiance": np.asarray(panorama.log_radiance),
        "valid": np.asarray(panorama.valid, np.uint8),
        "light_direction": np.asarray(panorama.lights.direction),
        "light_sigma": np.asarray(panorama.lights.sigma),
        "light_color": np.asarray(panorama.lights.color),
        "threshold": float(panorama.threshold),
        "outdoor": int(panorama.outdoor),
        "lifted": bool(panorama.lifted),
    }


def from_record(record: dict[str, Any]) -> Panoramas:
    fields: dict[str, Any] = {
        "log_radiance": record["log_radiance"],
        "valid": record["valid"].view(bool),
        "lights": Lights(record["light_direction"], record["light_sigma"], record["light_color"]),
        "threshold": np.asarray(record["threshold"], np.float32),
        "outdoor": np.asarray(record["outdoor"], np.int32),
        "lifted": np.asarray(record["lifted"], bool),
    }
    return Panoramas(**fields)


def half_log(radiance: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(radiance, DARKEST)).astype(np.float16)
