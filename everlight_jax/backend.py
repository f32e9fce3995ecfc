"""For code whose fastest form differs between a CPU and an accelerator."""

from typing import TypeVar

import jax

Tree = TypeVar("Tree")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def computed_once(arrays: Tree) -> Tree:
    """Has a CPU store the arrays. XLA would otherwise work each value out anew for every reader."""
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays
