"""What the host does for a photo when an accelerator runs the programs, measured without one.

Each program runs once. From then on a stand-in takes the same arguments through `jit`, computes
nothing, and returns the first outputs. All else is the package's own path for an accelerator.
"""

from typing import Any

import jax
import numpy as np

import everlight_jax
from benchmarks.inputs import photo
from benchmarks.rows.inference import COLUMNS, ROWS
from benchmarks.timing import Figure, Measure, Options, median_seconds
from everlight_jax.runtime import upload
from everlight_jax.runtime.compiling import Program


def share(options: Options) -> Measure:
    """It replaces functions for good, as a row has its process to itself."""
    run, put, outputs, sent = Program.__call__, jax.device_put, {}, []
    take = jax.jit(lambda *_: np.float32(0), keep_unused=True)

    def count(tree: Any) -> None:
        leaves = jax.tree.leaves(tree)
        sent.extend(leaf.nbytes for leaf in leaves if isinstance(leaf, np.ndarray | np.generic))

    def stand_in(program: Program, device: Any, static: Any, *arrays: Any) -> Any:
        if (key := (program, static)) not in outputs:
            outputs[key] = run(program, device, static, *arrays)
        count(arrays)
        take(*arrays)
        return outputs[key]

    def counted_put(tree: Any, device: Any) -> Any:
        count(tree)
        return put(tree, device, may_alias=False)

    Program.__call__, jax.device_put = stand_in, counted_put  # pyright: ignore
    upload.is_accelerator = lambda device: True
    model, array = everlight_jax.load(options.weights, "cpu"), photo(ROWS, COLUMNS)
    calls = {
        # A CPU lends its map to NumPy, where an accelerator's has to be copied.
        "`model.estimate`": lambda: model.estimate(array).envmap.copy(),
        "`model.estimate_lights`": lambda: model.estimate_lights(array),
    }
    for call in calls.values():
        call()

    def figure(title: str) -> Figure:
        seconds = median_seconds(calls[title], options.seconds / 2)
        sent.clear()
        calls[title]()
        note = f"{sum(sent) / 1e6:.2f} MB sent"
        return Figure(f"The host's share of {title}, {COLUMNS}×{ROWS}", seconds * 1e3, "ms", note)

    return lambda: list(map(figure, calls))
