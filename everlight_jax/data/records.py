"""A built dataset on disk: TFDS records of panoramas, and an index of what each one is."""

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tensorflow_datasets as tfds

from everlight_jax.data.batch import DARKEST, Panoramas
from everlight_jax.errors import EverLightError
from everlight_jax.io.buckets import explained, write_whole
from everlight_jax.lights.gaussians import Lights

VERSION = 2
INDEX = "index.json"  # Written last, so it marks a dataset as whole.


@dataclass(frozen=True)
class Item:
    name: str
    location: str
    lifted: bool
    repaired: int  # Values that were negative or not finite.
    # Format 1 has none of these.
    licence: str = ""
    authors: str = ""
    source: str = ""
    digest: str = ""  # Of the record's content.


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
        write_whole(folder / INDEX, json.dumps(entries, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Index":
        path = folder / INDEX
        with explained(path):
            text = path.read_bytes()
        try:
            entries = json.loads(text)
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
    """The folder of the latest whole dataset in `root`, or `root` if it is one."""
    return next(reversed(whole_datasets(root)), None)


def whole_datasets(root: Path) -> list[Path]:
    """Oldest first. TFDS wants them at NAME/VERSION, which is FORMAT.0.BUILD here."""
    with explained(root):
        if (root / INDEX).exists():
            return [root]
        folders = [index.parent for index in root.glob(f"*/*.0.*/{INDEX}")]
    return sorted(filter(version_of, folders), key=version_of)


def version_of(folder: Path) -> tuple[int, ...]:
    found = re.fullmatch(r"(\d+)\.0\.(\d+)", folder.name)
    return tuple(map(int, found.groups())) if found else ()


def content_digest(panorama: Panoramas) -> str:
    digest = hashlib.sha256()
    for field in jax.tree.leaves(panorama):
        digest.update(np.asarray(field).tobytes())
    return digest.hexdigest()[:16]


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
