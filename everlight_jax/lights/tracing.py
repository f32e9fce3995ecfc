"""Code that runs on the host for plain values, and in JAX for the values of a `jit` or `grad`.

On the host a value can be checked and rounded, and nothing has to be compiled for each shape.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def array_module(*values: Any) -> Any:
    """`jax.numpy` if any of the values is traced, and otherwise NumPy."""
    return jnp if is_traced(*values) else np


def number(value: Any, convert: Callable[[Any], float] = float) -> Any:
    """A Python float, unless the value is traced."""
    return value if is_traced(value) else convert(value)


def eager_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Jitted, and gives plain values for plain arguments even inside another `jit`."""
    jitted = jax.jit(function)

    def call(*arguments: Any) -> Any:
        if is_traced(arguments):
            return jitted(*arguments)
        with jax.ensure_compile_time_eval():
            return jax.device_get(jitted(*arguments))

    return call
