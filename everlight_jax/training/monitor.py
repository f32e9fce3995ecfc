"""What a run shows of itself: lines on the terminal, JSON lines, pictures and TensorBoard."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from PIL import Image
from tensorboardX import SummaryWriter

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_file, write_text
from everlight_jax.io.buckets import Mirror
from everlight_jax.training.stage import Metrics

METRICS, VALIDATION = "metrics.jsonl", "validation.jsonl"
SYNC_SECONDS = 60


class Monitor:
    """Records a run from step `first` on. Only the first host writes or prints."""

    def __init__(
        self, folder: Path, config: ConfigDict, first: int, is_ours: Callable[[], bool]
    ) -> None:
        """`is_ours` tells whether the folder is still this run's to write in."""
        self._mirror, self._config, self._is_ours = Mirror(folder), config, is_ours
        self._folder, self._board = self._mirror.local, None
        self.board_folder = self._folder / "tensorboard"
        if jax.process_index() == 0:
            write_text(self._folder / "config.json", config.to_json_best_effort(indent=1))
            for name in (METRICS, VALIDATION):
                self._mirror.fetch(name)
                _drop_after(self._folder / name, first or -1)
            self._board = SummaryWriter(str(self.board_folder), purge_step=first + 1)
        self.sync()
        self._metrics: list[Metrics] = []
        self._step, self._since, self._waited = first, time.monotonic(), 0.0

    def add(self, metrics: Metrics) -> None:
        """Notes a step's metrics without waiting for them."""
        self._metrics.append(metrics)

    @contextmanager
    def waiting_for_data(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._waited += time.monotonic() - start

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps validation out of the rate of training."""
        start = time.monotonic()
        yield
        self._since += time.monotonic() - start

    def log(self, step: int, skipped: int) -> None:
        """Writes the means since the last call."""
        if time.monotonic() > self._synced + SYNC_SECONDS:
            self.sync()
        means = finite_means(self._metrics)
        seconds, steps = time.monotonic() - self._since, step - self._step
        rate, wait = steps * self._config.batch_size / seconds, self._waited / seconds
        pace = {"images_per_second": rate, "data_wait": wait, "skipped": skipped}
        self._record(METRICS, "train", step, means | pace)
        left = timedelta(seconds=round((self._config.steps - step) * seconds / steps))
        say(
            f"step {step}/{self._config.steps}  {_describe(means)}  {rate:.1f} images/s  "
            f"{wait:.0%} on data  {left} left" + (f"  {skipped} skipped" if skipped else "")
        )
        self._metrics, self._step, self._since, self._waited = [], step, self._since + seconds, 0.0

    def log_validation(self, step: int, scores: Mapping[str, float]) -> None:
        self._record(VALIDATION, "validation", step, scores)
        say(f"step {step} validation  {_describe(scores)}")

    def log_picture(self, step: int, picture: Any) -> None:
        if self._board:
            colors = np.clip(np.nan_to_num(np.asarray(picture, np.float32)), 0, 1)
            pixels = np.round(255 * colors).astype(np.uint8)
            with atomic_file(self._folder / "samples" / f"{step:08d}.png") as draft:
                Image.fromarray(pixels).save(draft, compress_level=1)
            self._board.add_image("samples", pixels, step, dataformats="HWC")
            if self._mirror.is_remote:  # A new file, so that no picture is uploaded again.
                self._board.close()
                self._board = SummaryWriter(str(self.board_folder), filename_suffix=f".{step:08d}")

    def sync(self) -> None:
        """Brings a bucket's copy of the logs up to date."""
        if self._is_ours():
            self._mirror.sync()
        self._synced = time.monotonic()

    def close(self) -> None:
        if self._board:
            self._board.close()
        with suppress(EverLightError):  # The run's own error, if it has one, says more.
            self.sync()
        self._mirror.close()

    def _record(self, name: str, group: str, step: int, values: Mapping[str, float]) -> None:
        if not self._board:
            return
        finite = {key: value for key, value in values.items() if math.isfinite(value)}
        line = {"step": step} | dict.fromkeys(values) | finite  # JSON has null, and no NaN.
        with (self._folder / name).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        for key, value in finite.items():
            self._board.add_scalar(f"{group}/{key}", value, step)
        self._board.flush()


def say(line: str) -> None:
    if jax.process_index() == 0:
        print(line, flush=True)


def finite_means(metrics: Iterable[Metrics]) -> dict[str, float]:
    """The mean of each key's finite values, or NaN if it has none. "loss" comes first."""
    columns = defaultdict(list)
    for row in jax.device_get(list(metrics)):
        for key, value in row.items():
            columns[key] += [float(value)] if np.isfinite(value) else []
    return {
        key: sum(columns[key]) / len(columns[key]) if columns[key] else math.nan
        for key in sorted(columns, key=lambda key: key != "loss")
    }


def _describe(values: Mapping[str, float]) -> str:
    return "  ".join(f"{key} {value:.4g}" for key, value in values.items())


def _drop_after(path: Path, step: int) -> None:
    """Removes the lines of steps that will be taken again, and one that a kill cut short."""
    if path.exists():
        whole = path.read_text(encoding="utf-8").split("\n")[:-1]
        kept = [line for line in whole if line and json.loads(line)["step"] <= step]
        write_text(path, "".join(f"{line}\n" for line in kept))
