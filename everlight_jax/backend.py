"""For code whose fastest form differs between a CPU and an accelerator."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import jax

Tree = TypeVar("Tree")
_platform: ContextVar[str | None] = ContextVar("platform", default=None)


def on_cpu() -> bool:
    """Whether code that is traced now is for a CPU: by `forms_for`, or else by JAX's default."""
    device = jax.config.jax_default_device  # pyright: ignore
    chosen = _platform.get() or getattr(device, "platform", device)
    return (chosen or jax.default_backend()) == "cpu"


@contextmanager
def forms_for(platform: str | None) -> Iterator[None]:
    """What is traced inside takes the forms that `platform` would run, present or not."""
    token = _platform.set(platform)
    try:
        yield
    finally:
        _platform.reset(token)


def computed_once(arrays: Tree) -> Tree:
    """Has a CPU store the arrays. XLA would otherwise work each value out anew for every reader."""
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays
