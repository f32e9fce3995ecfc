"""Compiling quickly, and keeping compiled programs from one process to the next."""

import glob
import os
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def compiler_options(platform: str) -> dict[str, Any]:
    """What the package asks of XLA for its own programs."""
    import jax

    if platform == "gpu":
        # cuBLAS multiplies matrices: tuning a kernel for each of our many shapes is slow.
        return {"xla_gpu_enable_triton_gemm": False}
    if platform != "cpu":
        return {}
    options: dict[str, Any] = {
        "xla_cpu_prefer_vector_width": 512,
        # Each call gets its working memory anew from the system, at a cost for every page.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    }
    if jax.__version_info__ < (0, 11):
        # This pass drops optimisation barriers before fusion. Later releases keep them.
        options["xla_disable_hlo_passes"] = "cse_barrier_expander"
    return options


def use_compilation_cache() -> None:
    """Turns on JAX's persistent cache, unless it has been placed already or cannot be written.

    It does not import JAX, so the command line can call it before it knows the command.
    """
    if not isinstance(warnings.showwarning, _Mending):
        warnings.showwarning = _Mending(warnings.showwarning)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home, "everlight", "jax")
    jax = sys.modules.get("jax")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or (jax and jax.config.jax_compilation_cache_dir):
        return
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError:
        return
    if not os.access(folder, os.W_OK):
        return
    # By default only programs that took a second are kept, and our several short ones add up.
    settings = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    for name, value in settings.items():
        if name.upper() in os.environ:
            continue
        if jax:
            jax.config.update(name, value)
        else:
            os.environ[name.upper()] = str(value)


class _Mending:
    """Shows warnings, but for JAX's of a damaged cache entry: that entry is removed.

    JAX writes entries in place and never replaces one, so after a kill or a full disk it would
    warn and compile in every later run. The warning is its only report, and names no file.
    """

    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show

    def __call__(self, message: Any, *details: Any, **named: Any) -> None:
        pattern = r"Error reading persistent compilation cache entry for '(.+?)':"
        if found := re.match(pattern, str(message)):
            folder = Path(sys.modules["jax"].config.jax_compilation_cache_dir)
            with suppress(OSError):
                if entries := list(folder.glob(f"{glob.escape(found[1])}-*-cache")):
                    for entry in entries:
                        entry.unlink(missing_ok=True)
                    return
        self._show(message, *details, **named)
