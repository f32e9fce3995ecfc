"""A TFDS builder for a folder of panoramas, which stores each one with its fitted lights.

It writes its shards itself. TFDS's own writer holds a gigabyte of records to shuffle them, uses
one core, and hides the order that the index needs.
"""

import math
import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder

from everlight_jax.data.duplicates import near_duplicates
from everlight_jax.data.records import VERSION, Index, Item, find_dataset
from everlight_jax.data.splits import HELD_OUT, assign_splits
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.panoramas import PanoramaEntry, list_panoramas
from everlight_jax.tfds_builders.folder_shards import Recipe, Shard

# Readers keep every shard open, and many systems allow a process 1,024 files.
MOST_SHARDS = 256
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class PanoramaFolder(FileReaderBuilder):
    """`shares` and `lists` are those of `assign_splits`. `workers` defaults to all cores."""

    VERSION = tfds.core.Version(f"{VERSION}.0.0")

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
        self.folder = Path(folder).resolve()
        self._recipe = recipe or Recipe()
        self._shares, self._lists = shares or {}, lists or {}
        self._workers, self._progress = workers or _cores(), progress
        root = Path(data_dir).absolute()
        if (built := find_dataset(root)) and (source := Index.read(built).source) != self.source:
            raise EverLightError(
                f"{root}: holds a dataset built from {source}. Delete it, or choose another --out."
            )
        # Apart from the earlier dataset, which TFDS would delete before it began.
        self._root, self._staging = root, root / ".partial"
        super().__init__(data_dir=self._staging, file_format="array_record")

    @property
    def source(self) -> str:
        return str(self.folder)

    def entries(self) -> list[PanoramaEntry]:
        """The files to build from. A subclass may fetch them first."""
        return list_panoramas(self.folder)

    def build(self, beam_options: Sequence[str] | None = None) -> Index:
        """Builds the dataset, which replaces an earlier one once it is whole."""
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        if beam_options is not None:
            config.beam_options = _beam().options.pipeline_options.PipelineOptions(beam_options)
        shutil.rmtree(self._staging, ignore_errors=True)  # What a killed build left.
        try:
            self.download_and_prepare(download_config=config)
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
        return Index.read(Path(self.data_dir))

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description="Equirectangular HDR panoramas with fitted spherical gaussian lights.",
            features=self._recipe.features,
        )

    def _post_download_and_prepare_hook(self) -> None:
        draft = Path(self.data_dir)
        final = self._root / draft.relative_to(self._staging)
        final.parent.mkdir(exist_ok=True)
        if final.exists():
            final.rename(draft.with_name("replaced"))
        self._data_dir = str(draft.rename(final))
        self.info.update_data_dir(self._data_dir)

    def _log_download_bytes(self) -> None:
        """Silent: TFDS would announce a download of unknown size."""

    _log_download_done = _log_download_bytes

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        splits = assign_splits(self.entries(), self._shares, self._lists)
        shards = [shard for split in splits.items() for shard in self._plan(*split)]
        if download_config.beam_options or download_config.beam_runner:
            beam = _beam()
            with beam.Pipeline(download_config.beam_runner, download_config.beam_options) as work:
                _ = work | beam.Create(shards) | beam.Map(Shard.write)
        else:
            self._write_here(shards)
        self._describe(shards)

    def _plan(self, split: str, entries: list[PanoramaEntry]) -> list[Shard]:
        size = max(4, math.ceil(len(entries) / MOST_SHARDS))
        groups = [entries[start : start + size] for start in range(0, len(entries), size)]
        paths = self._get_filename_template(split).sharded_filepaths(len(groups))
        return [
            Shard(Path(path), split, group, self._recipe)
            for path, group in zip(paths, groups, strict=True)
        ]

    def _write_here(self, shards: list[Shard]) -> None:
        """Threads are enough: decoding, fitting and compressing all release the interpreter."""
        total = sum(len(shard.entries) for shard in shards)
        abandoned = threading.Event()
        with self._progress("Fitting lights", total) as advance:

            def after_file() -> None:
                if abandoned.is_set():
                    raise InterruptedError
                advance()

            with ThreadPoolExecutor(self._workers) as pool:
                try:
                    list(pool.map(lambda shard: shard.write(after_file), shards))
                finally:
                    abandoned.set()

    def _describe(self, shards: list[Shard]) -> None:
        """Gathers the shards' notes into the index and TFDS's table of splits."""
        splits: dict[str, list[Item]] = {}
        lengths: dict[str, list[int]] = {}
        prints, skipped = [], []
        for shard in shards:
            items, shard_prints, shard_skipped = shard.take_notes()
            splits.setdefault(shard.split, []).extend(items)
            lengths.setdefault(shard.split, []).append(len(items))
            prints += shard_prints
            skipped += shard_skipped
        if not prints:
            raise EverLightError(
                f"{self.folder}: none of its {len(skipped)} files is usable. First: {skipped[0]}"
            )
        splits = {name: items for name, items in splits.items() if items}
        names = [item.name for items in splits.values() for item in items]
        duplicates = [[names[a], names[b]] for a, b in near_duplicates(np.stack(prints))]
        withheld = _leaks(splits, duplicates)
        index = Index(self.source, self._recipe.height, splits, skipped, duplicates, withheld)
        index.write(Path(self.data_dir))
        infos = [
            tfds.core.SplitInfo(
                name=name,
                shard_lengths=lengths[name],
                num_bytes=sum(shard.path.stat().st_size for shard in shards if shard.split == name),
                filename_template=self._get_filename_template(name),
            )
            for name in splits
        ]
        self.info.set_splits(tfds.core.SplitDict(infos))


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
