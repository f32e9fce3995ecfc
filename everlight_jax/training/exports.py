"""The weights files that a run writes: its latest, its best, and snapshots along the way."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from everlight_jax.io import buckets
from everlight_jax.io.weights import StageWeights, load_weights, save_weights

WEIGHTS, LATEST, BEST = "weights.safetensors", "latest.safetensors", "best.safetensors"


def snapshot_name(step: int) -> str:
    return f"snapshots/{step:08d}.safetensors"


class WeightsWriter:
    """Writes one stage's files in the background, and puts it into the workdir's weights."""

    def __init__(self, workdir: Path, stage: str, model: dict[str, Any]) -> None:
        self.path, self._workdir = workdir / WEIGHTS, workdir
        self._stage, self._model = stage, model
        self._merged()  # A damaged file should stop the run now, not at its end.
        self._pool = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def write(self, params: Any, names: Sequence[str]) -> None:
        """`names` are files in the stage's folder. `LATEST` also updates the workdir's weights."""
        self.wait()
        self._pending = self._pool.submit(self._write, StageWeights(self._model, params), names)

    def wait(self) -> None:
        if self._pending:
            self._pending.result()

    def close(self) -> None:
        self._pool.shutdown()
        self.wait()

    def _write(self, weights: StageWeights, names: Sequence[str]) -> None:
        own = {self._stage: weights}
        for name in names:
            save_weights(self._workdir / self._stage / name, own)
        # Other stages may be training here, and a bucket has no locks. Each has a file of its own,
        # so a writer that finds one changed meanwhile merges again, and the last write is whole.
        merged = None
        while LATEST in names and (others := self._others()) != merged:
            stages = self._merged()
            for path in others:
                stages |= load_weights(path).stages
            save_weights(self.path, stages | own)
            merged = others

    def _others(self) -> dict[Path, Any]:
        with buckets.explained(self._workdir):
            paths = sorted(self._workdir.glob(f"*/{LATEST}"))
        return {path: buckets.stamp(path) for path in paths if path.parent.name != self._stage}

    def _merged(self) -> dict[str, StageWeights]:
        return dict(load_weights(self.path).stages) if buckets.exists(self.path) else {}
