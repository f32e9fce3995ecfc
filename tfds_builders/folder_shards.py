"""The work of a dataset build: reading and fitting panoramas, one file of records at a time."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import (  # pyright: ignore[reportMissingImports]
    ArrayRecordWriter,
)

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.duplicates import fingerprint
from everlight_jax.data.lift import read_lifted
from everlight_jax.data.records import (
    Item,
    content_digest,
    from_record,
    half_log,
    record_features,
    to_record,
)
from everlight_jax.errors import EverLightError
from everlight_jax.io.buckets import BucketError, exists, local_copy, whole_file
from everlight_jax.io.panorama_folders import PanoramaEntry
from everlight_jax.io.weights import load_weights
from everlight_jax.lights.fit import FitSettings, fit_panorama

OUTDOOR = {"outdoor": 1, "indoor": 0}


@dataclass(frozen=True)
class Recipe:
    """How a file becomes a record. It is pickled for Beam's workers."""

    height: int = 256
    weights: Path | None = None  # Its lifter restores LDR panoramas. None is the shipped one.

    @property
    def features(self) -> tfds.features.FeaturesDict:
        return record_features(self.height, FitSettings().max_lights)

    def describe(self) -> str:
        """Everything beside the file that decides its record."""
        lifter = load_weights(self.weights).sha256
        return repr((metadata.version("everlight-jax"), self.height, lifter, FitSettings()))

    def prepare(self, entry: PanoramaEntry) -> tuple[dict[str, Any], Item]:
        with local_copy(entry.path) as path:
            panorama = read_lifted(path, self.height, self.weights)
        if not panorama.radiance.any():
            raise EverLightError(f"{entry.path}: is black all over. Remove it.")
        fit = jax.device_get(fit_panorama(panorama.radiance))
        if not all(np.isfinite(field).all() for field in jax.tree.leaves(fit.lights)):
            raise EverLightError(f"{entry.path}: its lights overflow. Scale its values down.")
        fields: dict[str, Any] = {
            "log_radiance": half_log(panorama.radiance),
            "valid": panorama.valid,
            "outdoor": OUTDOOR.get(entry.environment, -1),
            "lifted": not panorama.is_hdr,
        }
        # A name that is not UTF-8 cannot be a TFDS text.
        name = entry.name.encode(errors="replace").decode()
        record = to_record(name, Panoramas(lights=fit.lights, threshold=fit.threshold, **fields))
        credit = (entry.licence, entry.authors, entry.source)
        facts = (not panorama.is_hdr, int(panorama.repaired))
        digest = content_digest(from_record(record))
        return record, Item(entry.name, entry.location, *facts, *credit, digest)


class Notes(NamedTuple):
    items: list[Item]  # What was written.
    prints: list[np.ndarray]  # Their fingerprints.
    skipped: list[str]  # Why the rest was not.
    size: int  # In bytes.


@dataclass(frozen=True)
class Shard:
    """One file of records. Its writer may be another machine, so it leaves its notes beside it.

    The notes are written last and named for the inputs, so they also tell a resumed build which
    shards it can keep.
    """

    path: Path
    split: str
    entries: list[PanoramaEntry]
    recipe: Recipe
    inputs: str  # Changes whenever the recipe or a file does.

    @property
    def notes_path(self) -> Path:
        key = json.dumps([self.path.name, self.inputs, [entry[1:] for entry in self.entries]])
        return self.path.parent / f"notes-{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"

    def is_written(self) -> bool:
        return exists(self.notes_path) and exists(self.path)

    def write(self, advance: Callable[[], None] = lambda: None) -> None:
        features = self.recipe.features
        items, prints, skipped = [], [], []
        with whole_file(self.path) as draft:
            writer = ArrayRecordWriter(str(draft), "group_size:1")
            for entry in self.entries:
                try:
                    record, item = self.recipe.prepare(entry)
                except BucketError:
                    raise
                except EverLightError as error:
                    skipped.append(str(error))
                else:
                    items.append(dataclasses.asdict(item))
                    prints.append(fingerprint(record["log_radiance"]))
                    _checked(self.path, writer.write, features.serialize_example(record))
                advance()
            _checked(self.path, writer.close)
            text = json.dumps([items, skipped, draft.stat().st_size])
        with whole_file(self.notes_path) as draft:
            np.savez(draft, text=text, prints=np.array(prints))

    def read_notes(self) -> Notes:
        with local_copy(self.notes_path) as path, np.load(path) as notes:
            items, skipped, size = json.loads(notes["text"].item())
            return Notes([Item(**item) for item in items], list(notes["prints"]), skipped, size)


def _checked(path: Path, action: Callable[..., None], *arguments: bytes) -> None:
    try:
        action(*arguments)
    except RuntimeError as error:  # ArrayRecord's, for a full disk.
        raise EverLightError(
            f"{path}: cannot be written ({error}). Free some space; the same command resumes."
        ) from error
