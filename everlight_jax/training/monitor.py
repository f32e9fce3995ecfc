"""What a run shows of itself: lines on the terminal, JSON lines, pictures and TensorBoard."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from PIL import Image
from tensorboardX import SummaryWriter

from everlight_jax.io.atomic import atomic_file, write_text
from everlight_jax.training.stage import Metrics

METRICS, VALIDATION = "metrics.jsonl", "validation.jsonl"


class Monitor:
    """Records a run from step `first` on. Only the first host writes or prints."""

    def __init__(self, folder: Path, config: ConfigDict, first: int) -> None:
        self._folder, self._config = folder, config
        self._board = None
        if jax.process_index() == 0:
            write_text(folder / "config.json", config.to_json_best_effort(indent=1))
            for name in (METRICS, VALIDATION):
                _drop_after(folder / name, first)
            self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=first + 1)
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

    def log_validation(self, step: int, scores: Iterable[Metrics]) -> None:
        means = finite_means(scores)
        self._record(VALIDATION, "validation", step, means)
        say(f"step {step} validation  {_describe(means)}")

    def log_picture(self, step: int, picture: Any) -> None:
        if self._board:
            colors = np.clip(np.nan_to_num(np.asarray(picture, np.float32)), 0, 1)
            pixels = np.round(255 * colors).astype(np.uint8)
            with atomic_file(self._folder / "samples" / f"{step:08d}.png") as draft:
                Image.fromarray(pixels).save(draft, compress_level=1)
            self._board.add_image("samples", pixels, step, dataformats="HWC")

    def close(self) -> None:
        if self._board:
            self._board.close()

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
