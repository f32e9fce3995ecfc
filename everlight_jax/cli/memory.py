"""Tuning the C allocator, which only a process that is ours may do."""

import ctypes
import platform

# glibc's numbers for the settings of `mallopt`.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_UNLIMITED = 2**31 - 1


def reuse_freed_memory(training: bool = False) -> None:
    """XLA frees its working memory after each call, and glibc would return it to the system.

    Getting those pages back, zeroed, takes a tenth of a photo's time, and a fifth of a training
    step's on a CPU. Call this before JAX starts its threads.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, _UNLIMITED if training else 64 << 20)
    mallopt(_TRIM_THRESHOLD, _UNLIMITED if training else 256 << 20)
    mallopt(_ARENA_MAX, 1)  # The other arenas unmap what is free, whatever the thresholds.
