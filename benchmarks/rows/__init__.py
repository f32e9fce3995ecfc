"""The rows by name. Each is imported only in its own process, which has one framework's device."""

import fnmatch
import importlib
from collections.abc import Sequence

from benchmarks.timing import Measure, Options

# name: (module, function, its arguments after the options). What follows the slash is the column.
ROWS: dict[str, tuple] = {
    "agreement/jax": ("agreement", "outputs"),
    "agreement-gradients/jax": ("agreement", "gradients"),
    "train/jax": ("networks", "train"),
    **{f"train/{mode}": ("torch_networks", "train", mode) for mode in ("eager", "compiled")},
    **{f"forward{batch}/jax": ("networks", "forward", batch) for batch in (32, 1)},
    **{
        f"forward{batch}/{mode}": ("torch_networks", "forward", batch, mode)
        for batch in (32, 1)
        for mode in ("eager", "graph", "compiled")
    },
    "fit/jax": ("fitting", "batched"),
    **{f"fit/{mode}": ("fitting", "baseline", mode) for mode in ("eager", "compiled")},
    "estimate1/jax": ("inference", "pure", 1),
    "estimate64/jax": ("inference", "pure", 64),
    "api1/jax": ("inference", "single"),
    "api-stream/jax": ("inference", "streamed"),
    "host/jax": ("host", "share"),
    "paper-generator/jax": ("stages", "share_of_eight", "generator"),
    "paper-predictor/jax": ("stages", "share_of_eight", "predictor"),
    "help/jax": ("commands", "usage"),
    **{
        f"cli-{name}/jax": ("commands", name)
        for name in ("first", "estimate", "lights", "fit", "dataset", "evaluate", "export")
    },
    "editor/jax": ("editor", "requests"),
    **{
        f"{row}-{stage}/jax": ("commands", "training_start", stage, row == "start")
        for row in ("start", "restart")
        for stage in ("generator", "predictor")
    },
}
DEFAULTS = {
    "gpu": ("train/*", "forward*", "fit/*", "estimate*", "api*", "paper-*", "restart-*"),
    "cpu": (
        *("agreement/jax", "train/jax", "train/eager", "forward1/jax", "forward1/eager"),
        *("fit/jax", "fit/eager", "help", "api*", "host", "cli-*", "editor"),
    ),
}


def select(patterns: Sequence[str]) -> list[str]:
    """The rows that match, in the patterns' order. A name without a slash means all its columns."""
    names: list[str] = []
    for pattern in patterns:
        found = fnmatch.filter(ROWS, pattern if "/" in pattern else f"{pattern}/*")
        found = select(DEFAULTS[pattern]) if pattern in DEFAULTS else found
        if not found:
            raise ValueError(f"no row matches {pattern}. The rows are {', '.join(ROWS)}.")
        names += found
    return list(dict.fromkeys(names))


def prepare(name: str, options: Options) -> Measure:
    module, function, *arguments = ROWS[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)(options, *arguments)
