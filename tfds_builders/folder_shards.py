"""The work of a dataset build: reading and fitting panoramas, one file of records at a time."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import file_adapters

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.duplicates import fingerprint
from everlight_jax.data.lift import read_lifted
from everlight_jax.data.records import Item, half_log, record_features, to_record
from everlight_jax.errors import EverLightError
from everlight_jax.io.panoramas import PanoramaEntry
from everlight_jax.lights.fit import FitSettings, fit_panorama

OUTDOOR = {"outdoor": 1, "indoor": 0}


@dataclass(frozen=True)
class Recipe:
    """How a file becomes a record. It is pickled for Beam's workers."""

    height: int = 256
    weights: Path | None = (
        None  # The file whose lifter restores LDR panoramas; None is the shipped.
    )

    @property
    def features(self) -> tfds.features.FeaturesDict:
        return record_features(self.height, FitSettings().max_lights)

    def prepare(self, entry: PanoramaEntry) -> tuple[Panoramas, Item]:
        panorama = read_lifted(entry.path, self.height, self.weights)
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
        item = Item(entry.name, entry.location, not panorama.is_hdr, int(panorama.repaired))
        return Panoramas(lights=fit.lights, threshold=fit.threshold, **fields), item


@dataclass(frozen=True)
class Shard:
    """One file of records. Its writer may be another machine, so it leaves its notes on disk."""

    path: Path
    split: str
    entries: list[PanoramaEntry]
    recipe: Recipe

    def write(self, advance: Callable[[], None] = lambda: None) -> None:
        features = self.recipe.features
        items, prints, skipped = [], [], []

        def records() -> Iterator[tuple[int, bytes]]:
            for number, entry in enumerate(self.entries):
                try:
                    panorama, item = self.recipe.prepare(entry)
                except EverLightError as error:
                    skipped.append(str(error))
                else:
                    items.append(dataclasses.asdict(item))
                    prints.append(fingerprint(np.asarray(panorama.log_radiance)))
                    # A name that is not UTF-8 cannot be a TFDS text.
                    name = entry.name.encode(errors="replace").decode()
                    yield number, features.serialize_example(to_record(name, panorama))
                advance()

        file_adapters.ArrayRecordFileAdapter.write_examples(self.path, records())
        np.savez(self._notes, text=json.dumps([items, skipped]), prints=np.array(prints))

    def take_notes(self) -> tuple[list[Item], list[np.ndarray], list[str]]:
        """What was written, its fingerprints, and why the rest was skipped."""
        with np.load(self._notes) as notes:
            items, skipped = json.loads(notes["text"].item())
            prints = list(notes["prints"])
        self._notes.unlink()
        return [Item(**item) for item in items], prints, skipped

    @property
    def _notes(self) -> Path:
        return self.path.with_name(f"{self.path.name}.npz")
