"""Keeping compiled programs between commands."""

import os
from pathlib import Path


def use_compilation_cache() -> None:
    """Turns on JAX's persistent cache, unless JAX_COMPILATION_CACHE_DIR has already placed it."""
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "everlight" / "jax"))
