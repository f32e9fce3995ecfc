"""Batches from a built dataset, with Grain.

The stream of records is a pure function of the seed and the position. A step's batch is therefore
the same for any number of hosts, and a run resumes from its step number alone.
"""

import functools
import hashlib
import itertools
import json
import resource
import sys
from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
import tensorflow_datasets as tfds
from jax.sharding import NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from everlight_jax.data.batch import DARKEST, Panoramas
from everlight_jax.data.records import Index, content_digest, find_dataset, from_record
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.io.buckets import absolute, in_bucket

BYTES_PER_TEXEL = 7  # Three half floats and the mask.
# Readers keep every shard open, and macOS starts a process with a limit of 256 files.
OPEN_FILES = 4096
SAMPLED_RECORDS = 16


class Split:
    """One split of a dataset, with random access to its panoramas."""

    def __init__(self, folder: Path, index: Index, name: str) -> None:
        self.folder, self.height, self.items = folder, index.height, index.splits[name]
        withheld = set(index.withheld)
        locations = defaultdict(list)
        for number, item in enumerate(self.items):
            if item.name not in withheld:
                locations[item.location].append(number)
        self.locations: list[list[int]] = list(locations.values())
        _allow_open_files()
        try:
            builder: Any = tfds.builder_from_directory(folder)
            self._records = builder.as_data_source(name)
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from error
        self._bytes = int(builder.info.splits[name].num_bytes)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, number: int) -> Panoramas:
        try:
            return from_record(self._records[number])
        except (OSError, RuntimeError, ValueError, IndexError) as error:
            raise self._unreadable(error) from error

    @functools.cached_property
    def digest(self) -> str:
        """Changes if the stream of panoramas would, wherever the dataset lies."""
        if self.items[0].digest:
            return _hash([[self.items[n].digest for n in group] for group in self.locations])
        # Format 1 has no digests, and may be too large to read. Its compressed size stands in.
        sample = range(0, len(self), -(-len(self) // SAMPLED_RECORDS))
        return _hash([self.names_digest, self._bytes, [content_digest(self[n]) for n in sample]])

    @property
    def names_digest(self) -> str:
        """All that a checkpoint of format 1 knows of its dataset."""
        names = [[self.items[number].name for number in group] for group in self.locations]
        return _hash([self.height, names])

    def _unreadable(self, error: Exception) -> EverLightError:
        if "Too many open files" in str(error):
            return EverLightError(f"{self.folder}: too many open files. Raise `ulimit -n`.")
        if in_bucket(self.folder):
            return EverLightError(
                f"{self.folder}: records cannot be read ({str(error)[:200]}). Check your access."
            )
        return EverLightError(f"{self.folder}: records are missing or damaged. Build it again.")


def _hash(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def open_splits(root: Path) -> tuple[Split, Split | None]:
    """The training split, and the validation split if there is one. No other is ever read."""
    folder = find_dataset(absolute(root))
    if folder is None:
        raise EverLightError(
            f"{root}: holds no dataset. Make one with `everlight dataset build FOLDER --out DIR`."
        )
    index = Index.read(folder)
    if len(index.splits.get("train", [])) <= len(index.withheld):
        raise EverLightError(
            f"{root}: has nothing to train on (its splits: {', '.join(index.splits)}). Label "
            "panoramas `train` that repeat no held-out one, and build it again."
        )
    validation = Split(folder, index, "val") if "val" in index.splits else None
    return Split(folder, index, "train"), validation


class RecordOrder:
    """Endless record numbers. Each round visits every location once, and takes its next record.

    Grain's own shuffle takes 0.2 ms a record on a hundred locations, which would starve a GPU.
    """

    def __init__(self, locations: Sequence[Sequence[int]], seed: int) -> None:
        self._seed, self._records = seed, np.concatenate(locations).astype(np.int32)
        self._sizes = np.array([len(records) for records in locations])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._round = functools.lru_cache(maxsize=2)(self._shuffle)

    def take(self, first: int, count: int) -> np.ndarray:
        length = len(self._sizes)
        rounds = range(first // length, (first + count - 1) // length + 1)
        skips = [number * length - first for number in rounds]
        return np.concatenate(
            [
                self._round(number)[max(-skip, 0) : count - skip]
                for number, skip in zip(rounds, skips, strict=True)
            ]
        )

    def _shuffle(self, number: int) -> np.ndarray:
        records = self._records[self._starts + number % self._sizes]
        return np.random.default_rng([self._seed, number]).permutation(records)


class Loader:
    """A split's batches, spread over devices by `sharding`, whose mesh lists hosts in order."""

    def __init__(self, split: Split, config: ConfigDict, sharding: NamedSharding) -> None:
        self._split, self._config, self._sharding = split, config, sharding
        self._order = RecordOrder(split.locations, config.seed)
        self._rows = config.batch_size // jax.process_count()
        self._resize = functools.partial(resize_panoramas, height=config.panorama_height)
        size = len(split) * 2 * config.panorama_height**2 * BYTES_PER_TEXEL
        self.is_resident = size <= config.device_data_gb * 1e9
        self._resident = self._load() if self.is_resident else None
        self._gather = jax.jit(_gather, out_shardings=sharding)

    def batches(self, first: int = 0) -> Generator[Panoramas, None, None]:
        """Endless batches, from number `first` on."""
        if self._resident is not None:
            for number in itertools.count(first):
                yield self._gather(self._resident, self._spread(self._shard(number, 0, self._rows)))
        threads = self._config.read_threads
        options = grain.ReadOptions(threads, prefetch_buffer_size=max(threads, 2 * self._rows))
        panoramas = (
            grain.MapDataset.range(first * self._rows, sys.maxsize)
            .map(lambda position: self._shard(*divmod(position, self._rows), 1).item())
            .map(self._split.__getitem__)
            .to_iter_dataset(options)
            .batch(self._rows, batch_fn=_stack)
        )
        ahead = grain.experimental.ThreadPrefetchIterDataset(panoramas, prefetch_buffer_size=2)
        with closing(ahead.__iter__()) as stream:
            for batch in stream:
                yield self._resize(self._spread(batch))

    def _shard(self, batch: int, row: int, count: int) -> np.ndarray:
        """Record numbers from this host's shard, which is the same run of rows in every batch."""
        first = batch * self._config.batch_size + jax.process_index() * self._rows
        return self._order.take(first + row, count)

    def _spread(self, rows: Any) -> Any:
        return jax.make_array_from_process_local_data(self._sharding, rows)

    def _load(self) -> Panoramas:
        """The whole split on every device, where a batch costs a copy and no reading."""

        def read(number: int) -> Panoramas:
            return jax.device_get(self._resize(self._split[number]))

        with ThreadPoolExecutor(self._config.read_threads) as pool:
            everything = _stack(list(pool.map(read, range(len(self._split)))))
        everywhere = NamedSharding(self._sharding.mesh, PartitionSpec())
        return jax.make_array_from_process_local_data(everywhere, everything)


def resize_panoramas(panoramas: Panoramas, height: int) -> Panoramas:
    return panoramas if panoramas.valid.shape[-2] == height else _resized(panoramas, height)


@functools.partial(jax.jit, static_argnums=1)
def _resized(panoramas: Panoramas, height: int) -> Panoramas:
    resize = resize_map if height < panoramas.valid.shape[-2] else upsample_map
    radiance = jnp.maximum(resize(panoramas.radiance, height), DARKEST)
    valid = resize(panoramas.valid[..., None].astype(jnp.float32), height)[..., 0] > 0.999
    return replace(panoramas, log_radiance=jnp.log(radiance).astype(jnp.float16), valid=valid)


def _gather(panoramas: Panoramas, numbers: jax.Array) -> Panoramas:
    return jax.tree.map(lambda field: jnp.take(field, numbers, axis=0, mode="clip"), panoramas)


def _stack(panoramas: Sequence[Panoramas]) -> Panoramas:
    return jax.tree.map(lambda *fields: np.stack(fields), *panoramas)
