"""From scores for each crop to a table's cells, with bootstrap intervals over scenes.

Crops of one scene are far from independent, so scenes are resampled whole. A scene is a location.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from everlight_jax.evaluation.baselines import BASELINES, TINTED_MEAN
from everlight_jax.evaluation.crops import seeded
from everlight_jax.evaluation.protocols import Metric, Protocol

RESAMPLES = 1000
Row = dict[str, Any]  # `Crop.record()`, and "scores": each method's by metric.


def split_groups(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Each environment apart and, if there are several, all together."""
    labels = sorted({row["environment"] for row in rows}, key=lambda label: (not label, label))
    groups = {
        label or "unlabelled": [row for row in rows if row["environment"] == label]
        for label in labels
    }
    return groups | ({"all": list(rows)} if len(groups) > 1 else {})


def summarize(rows: Sequence[Row], protocol: Protocol, seed: int) -> dict[str, Any]:
    """One group's cells, by method and metric."""
    methods: dict[str, dict[str, Any]] = {}
    for method in rows[0]["scores"]:
        cells = {metric.key: _cell(rows, method, metric, seed) for metric in protocol.metrics}
        methods[method] = {key: cell for key, cell in cells.items() if cell}
    return {
        "scenes": len({row["location"] for row in rows}),
        "crops": len(rows),
        "methods": methods,
    }


def bootstrap(
    statistic: Callable[[np.ndarray], np.ndarray], scenes: int, seed: int
) -> dict[str, Any]:
    """A value and its 95% interval. `statistic` takes `[n, scenes]` counts of each scene."""
    value = float(statistic(np.ones((1, scenes), int))[0])
    if scenes < 2:
        return {"value": value, "low": None, "high": None}
    counts = seeded(seed, "bootstrap").multinomial(scenes, np.full(scenes, 1 / scenes), RESAMPLES)
    # A hundred at a time, so that memory stays small with many crops.
    draws = np.concatenate([statistic(part) for part in np.split(counts, RESAMPLES // 100)])
    low, high = np.nanpercentile(draws, [2.5, 97.5]).tolist()
    return {"value": value, "low": low, "high": high}


def weighted_statistic(values: np.ndarray, counts: np.ndarray, statistic: str) -> np.ndarray:
    """For each row of `counts`, the mean or median of `values` repeated that often."""
    total = counts.sum(axis=1, keepdims=True)
    if statistic == "mean":
        return (counts * values / total).sum(axis=1)
    order = np.argsort(values)
    below = np.cumsum(counts[:, order], axis=1)
    lower, upper = (np.sum(below <= rank, axis=1) for rank in ((total - 1) // 2, total // 2))
    return (values[order][lower] + values[order][upper]) / 2


def _cell(rows: Sequence[Row], method: str, metric: Metric, seed: int) -> dict[str, Any] | None:
    rows = [row for row in rows if metric.key in row["scores"][method]]
    if not rows:
        return None
    scenes, scene = np.unique([row["location"] for row in rows], return_inverse=True)

    def statistic_of(name: str) -> Callable[[np.ndarray], np.ndarray]:
        values = np.array([row["scores"][name][metric.key] for row in rows])
        return lambda counts: weighted_statistic(values, counts[:, scene], metric.statistic)

    own = statistic_of(method)
    cell = bootstrap(own, len(scenes), seed) | {"scenes": len(scenes), "crops": len(rows)}
    if metric.relative and method not in BASELINES:
        # Both are taken on the same resamples, which makes the ratio's interval the tighter one.
        reference = statistic_of(TINTED_MEAN)
        cell["ratio"] = bootstrap(
            lambda counts: own(counts) / np.maximum(reference(counts), 1e-12), len(scenes), seed
        )
    return cell
