"""Builds a TFDS dataset from a folder of panoramas, and stores each one with its fitted lights.

It writes the shards itself and has TFDS describe them. TFDS's own writer holds a gigabyte of
records to shuffle them, uses one core, cannot resume, and ends by renaming a folder.
"""

import math
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from everlight_jax.data.duplicates import near_duplicates
from everlight_jax.data.records import INDEX, VERSION, Index, Item, version_of, whole_datasets
from everlight_jax.data.splits import HELD_OUT, assign_splits
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io import buckets
from everlight_jax.io.panorama_folders import PanoramaEntry, list_panoramas
from everlight_jax.tfds_builders.folder_shards import Recipe, Shard

MOST_SHARDS = 256  # For each split. Readers keep them all open.
DESCRIPTION = "Equirectangular HDR panoramas with fitted spherical gaussian lights."
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class PanoramaFolder:
    """`shares` and `lists` are those of `assign_splits`. `workers` defaults to all cores."""

    name = "panorama_folder"

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        data_dir: str | os.PathLike[str],
        recipe: Recipe | None = None,
        shares: Mapping[str, float] | None = None,
        lists: Mapping[str, Path] | None = None,
        workers: int | None = None,
        progress: Progress = lambda description, total: nullcontext(lambda: None),
    ) -> None:
        self.folder = buckets.as_path(folder) if buckets.in_bucket(folder) else _resolved(folder)
        self._recipe = recipe or Recipe()
        self._shares, self._lists = shares or {}, lists or {}
        self._workers, self._progress = workers or _cores(), progress
        self._missing: list[str] = []  # Why `entries` left files out.
        self.resumed = 0  # The files whose records an interrupted build had left.
        root = buckets.absolute(data_dir)
        self._earlier = whole_datasets(root)
        if root in self._earlier:
            raise UsageError(f"{root}: is a dataset's own folder. Give the --out that built it.")
        build = 0
        if self._earlier:
            if (source := Index.read(self._earlier[-1]).source) != self.source:
                raise EverLightError(
                    f"{root}: holds a dataset built from {source}. Delete it, or choose another "
                    "--out."
                )
            format, last = version_of(self._earlier[-1])
            build = last + 1 if format == VERSION else 0
        self.data_dir = root / self.name / f"{VERSION}.0.{build}"

    @property
    def source(self) -> str:
        return str(self.folder)

    def entries(self) -> list[PanoramaEntry]:
        """The files to build from. A subclass may fetch them first."""
        return list_panoramas(self.folder)

    def build(self, beam_options: Sequence[str] | None = None) -> Index:
        """Builds what an interrupted build left undone. Once whole, it replaces the earlier one."""
        shards = self._plan(assign_splits(self.entries(), self._shares, self._lists))
        # First, or old notes could later vouch for a shard that this build has overwritten.
        _clear(self.data_dir, [path for each in shards for path in (each.path, each.notes_path)])
        with ThreadPoolExecutor(16) as pool:
            written = list(pool.map(Shard.is_written, shards))
        pending = [shard for shard, done in zip(shards, written, strict=True) if not done]
        self.resumed = _files(shards) - _files(pending)
        if beam_options is None:
            self._write_here(pending)
        else:
            beam = _beam()
            options = beam.options.pipeline_options.PipelineOptions(beam_options)
            with beam.Pipeline(options=options) as work:
                _ = work | beam.Create(pending) | beam.Map(Shard.write)
        index = self._describe(shards)
        index.write(self.data_dir)
        buckets.remove([shard.notes_path for shard in shards])
        for folder in self._earlier:
            buckets.remove([folder / INDEX])
            _clear(folder)
        return index

    def _template(self, split: str | None = None) -> Any:
        return tfds.core.ShardedFileTemplate(
            data_dir=tfds.core.Path(self.data_dir),
            dataset_name=self.name,
            split=split,
            filetype_suffix="array_record",
        )

    def _plan(self, splits: Mapping[str, list[PanoramaEntry]]) -> list[Shard]:
        recipe, stamp, shards = self._recipe.describe(), _stamper(self.folder), []
        for split, entries in splits.items():
            size = max(4, math.ceil(len(entries) / MOST_SHARDS))
            groups = [entries[start : start + size] for start in range(0, len(entries), size)]
            paths = self._template(split).sharded_filepaths(len(groups))
            for path, group in zip(paths, groups, strict=True):
                inputs = repr([recipe, self.source, *(stamp(entry.path) for entry in group)])
                shards.append(Shard(self.data_dir / path.name, split, group, self._recipe, inputs))
        return shards

    def _write_here(self, shards: list[Shard]) -> None:
        """Threads are enough: decoding, fitting and compressing all release the interpreter."""
        abandoned = threading.Event()
        with self._progress("Fitting lights", _files(shards)) as advance:

            def after_file() -> None:
                if abandoned.is_set():
                    raise _Abandoned
                advance()

            with ThreadPoolExecutor(self._workers) as pool:
                try:
                    list(pool.map(lambda shard: shard.write(after_file), shards))
                finally:
                    abandoned.set()

    def _describe(self, shards: list[Shard]) -> Index:
        """Gathers the shards' notes into the index, and writes TFDS's metadata."""
        with ThreadPoolExecutor(16) as pool:
            notes = list(pool.map(Shard.read_notes, shards))
        skipped = self._missing + [message for each in notes for message in each.skipped]
        prints = [fingerprint for each in notes for fingerprint in each.prints]
        if not prints:
            _clear(self.data_dir)
            raise EverLightError(
                f"{self.folder}: none of its {len(skipped)} files is usable. First: {skipped[0]}"
            )
        splits, infos = {}, []
        for name in dict.fromkeys(shard.split for shard in shards):
            own = [each for shard, each in zip(shards, notes, strict=True) if shard.split == name]
            if items := [item for each in own for item in each.items]:
                splits[name] = items
                lengths, size = [len(each.items) for each in own], sum(each.size for each in own)
                infos.append(tfds.core.SplitInfo(name, lengths, size, self._template(name)))
        buckets.remove([shard.path for shard in shards if shard.split not in splits])
        with buckets.explained(self.data_dir):
            tfds.folder_dataset.write_metadata(
                data_dir=self.data_dir,
                features=self._recipe.features,
                split_infos=infos,
                filename_template=self._template(),
                check_data=False,  # It would need TensorFlow.
                description=DESCRIPTION,
            )
        names = [item.name for items in splits.values() for item in items]
        duplicates = [[names[a], names[b]] for a, b in near_duplicates(np.stack(prints))]
        withheld = _leaks(splits, duplicates)
        return Index(self.source, self._recipe.height, splits, skipped, duplicates, withheld)


class _Abandoned(Exception):
    """Ends a worker whose build has been interrupted."""


def _resolved(folder: str | os.PathLike[str]) -> Path:
    return buckets.as_path(folder).resolve()


def _files(shards: list[Shard]) -> int:
    return sum(len(shard.entries) for shard in shards)


def _stamper(folder: Path) -> Callable[[Path], Any]:
    """`buckets.stamp` for the files below a folder. In a bucket, one listing answers for all."""
    if not buckets.in_bucket(folder):
        return buckets.stamp
    objects = buckets.list_objects(folder)
    return lambda path: objects[path.relative_to(folder).as_posix()]["generation"]


def _clear(folder: Path, keep: Collection[Path] = ()) -> None:
    """Removes the files of a dataset's folder, and the folder if that leaves it empty."""
    buckets.remove(set(buckets.list_files(folder)).difference(keep))
    if not buckets.in_bucket(folder) and folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _leaks(splits: dict[str, list[Item]], duplicates: list[list[str]]) -> list[str]:
    """The training panoramas that are near-duplicates of held-out ones."""
    held_out = {item.name for name in HELD_OUT for item in splits.get(name, [])}
    repeats = {name for pair in duplicates if held_out.intersection(pair) for name in pair}
    return [item.name for item in splits.get("train", []) if item.name in repeats]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _beam() -> Any:
    try:
        import apache_beam  # pyright: ignore[reportMissingImports]
    except ImportError as error:
        raise UsageError("--beam needs Apache Beam: pip install apache-beam") from error
    return apache_beam
