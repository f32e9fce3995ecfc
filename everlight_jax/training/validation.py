"""Scoring a run on its held-out split."""

import itertools
import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

import jax
import numpy as np

from everlight_jax.training.checkpoints import Best
from everlight_jax.training.monitor import finite_means
from everlight_jax.training.stage import Batches, Stage


def score(
    stage: Stage, validate: Callable[[Any, Any], Any], loader: Batches, count: int
) -> tuple[dict[str, float], Any]:
    """Scores on the first `count` batches, and the first one's picture.

    Scalars are averaged. Arrays are pooled for the stage's `summarize`, since a score such as KID
    compares whole sets.
    """
    rows, picture = [], None
    with closing(loader.batches()) as batches:
        for number, batch in enumerate(itertools.islice(batches, count)):
            metrics, sheet = validate(batch, np.int32(number))
            rows.append(jax.device_get(metrics))
            picture = sheet if number == 0 else picture
    pooled = [key for key, value in rows[0].items() if np.ndim(value)]
    scores = finite_means({key: row[key] for key in row if key not in pooled} for row in rows)
    if summarize := getattr(stage, "summarize", None):
        arrays = {key: np.concatenate([row[key] for row in rows]) for key in pooled}
        scores |= {key: float(value) for key, value in summarize(arrays).items()}
    return scores, picture


def improved(
    stage: Stage, best: Best | None, step: int, scores: dict[str, float], basis: str
) -> Best | None:
    """The new best, if these scores beat `best` or cannot be compared with it."""
    name = next((key for key in getattr(stage, "best_by", ("loss",)) if key in scores), None)
    if name is None or not math.isfinite(scores[name]):
        return None
    if best and (best.name, best.basis) == (name, basis) and best.score <= scores[name]:
        return None
    return Best(step, name, scores[name], basis)
