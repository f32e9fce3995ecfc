"""Examples kept on disk, since the backbone costs a hundred times as much as the predictor.

A shard is a pure function of its number. So a killed run loses one shard, and runs that share a
folder, such as the folds of a cross-validation, share the work.
"""

import functools
import itertools
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.dataset import RecordOrder, Split
from everlight_jax.errors import UsageError
from everlight_jax.io.atomic import atomic_file
from everlight_jax.training.monitor import say

SHARD_PANORAMAS = 32


def visits(split: Split, count: int, lifted_rounds: tuple[int, int]) -> np.ndarray:
    """Record numbers, by rounds of the locations.

    Lifted panoramas teach little about light, so they join only so many of so many rounds.
    """
    order, size = RecordOrder(split.locations, 0), len(split.locations)
    is_lifted = np.array([item.lifted for item in split.items])
    (joined, period), rounds, total = lifted_rounds, [], 0
    while total < count:
        records = order.take(len(rounds) * size, size)
        takes_all = len(rounds) % period < joined or is_lifted[records].all()
        rounds.append(records[takes_all | ~is_lifted[records]])
        total += len(rounds[-1])
    return np.concatenate(rounds)[:count]


class ExampleCache:
    def __init__(
        self,
        folder: Path,
        split: Split,
        records: np.ndarray,
        make: Callable[[Panoramas, Any], Any],
        like: Any,
    ) -> None:
        """For each of `records`, `make(a batch of one, key)` gives examples shaped as `like`."""
        self._folder, self._split, self._records, self._make = folder, split, records, make
        leaves, self._structure = jax.tree.flatten(like)
        self._type = np.dtype([(f"f{n}", x.dtype, x.shape[1:]) for n, x in enumerate(leaves)])
        self._each = leaves[0].shape[0]
        self._shard = functools.cache(lambda number: np.load(self._path(number), mmap_mode="r"))

    def fill(self, start: float = 0.0) -> None:
        """Computes the shards that are missing, going round from this share of the way."""
        self._folder.mkdir(parents=True, exist_ok=True)
        positions = np.arange(len(self._records))
        shards = np.split(positions, positions[SHARD_PANORAMAS::SHARD_PANORAMAS])
        for number in np.roll(np.arange(len(shards)), -int(start * len(shards))).tolist():
            size = len(shards[number]) * self._each
            if not self._path(number).exists() or len(np.load(self._path(number), "r")) < size:
                say(f"Caching the backbone's features: part {number + 1} of {len(shards)}")
                rows = np.concatenate([self._rows(position) for position in shards[number]])
                with atomic_file(self._path(number)) as draft, draft.open("wb") as file:
                    np.save(file, rows)

    def records(self) -> np.ndarray:
        """The panorama of each example, by its number in the split."""
        return np.repeat(self._records, self._each)

    def row(self, number: int) -> np.ndarray:
        shard, place = divmod(number, SHARD_PANORAMAS * self._each)
        return self._shard(shard)[place : place + 1]

    def batch(self, rows: Sequence[np.ndarray]) -> Any:
        joined = np.concatenate(rows)
        return self._structure.unflatten([joined[name] for name in self._type.names or ()])

    def _rows(self, position: int) -> np.ndarray:
        panorama = self._split[int(self._records[position])]
        examples = self._make(jax.tree.map(lambda x: x[None], panorama), jax.random.key(position))
        return np.rec.fromarrays(jax.tree.leaves(jax.device_get(examples)), self._type)

    def _path(self, shard: int) -> Path:
        return self._folder / f"{shard:05}.npy"


class CachedLoader:
    """Batches of these panoramas' examples, each once in a round, as `Loader` gives them."""

    def __init__(
        self,
        caches: Sequence[ExampleCache],
        records: Sequence[int],
        size: int,
        seed: int,
        where: NamedSharding,
    ) -> None:
        self._caches, self._size, self._sharding = caches, size, where
        self._examples = [
            (cache, number)
            for cache in caches
            for number in np.flatnonzero(np.isin(cache.records(), records)).tolist()
        ]
        if not self._examples:
            raise UsageError("a fold has no views. Give fewer folds, or more cache.views.")
        self._order = RecordOrder([[n] for n in range(len(self._examples))], seed)

    def batches(self, first: int = 0) -> Generator[Any, None, None]:
        rows = self._size // jax.process_count()
        for batch in itertools.count(first):
            numbers = self._order.take(batch * self._size + jax.process_index() * rows, rows)
            chosen = [cache.row(n) for cache, n in map(self._examples.__getitem__, numbers)]
            yield jax.make_array_from_process_local_data(
                self._sharding, self._caches[0].batch(chosen)
            )
