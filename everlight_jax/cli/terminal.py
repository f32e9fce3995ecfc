"""What commands print: errors, the devices in use and progress."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_CACHE_MISS = "/jax/compilation_cache/cache_misses"


def report_error(error: object) -> None:
    _report("error", error)


def report_warning(warning: object) -> None:
    _report("warning", warning)


def _report(kind: str, message: object) -> None:
    """One line on standard error, whatever a file's name or a library's message holds."""
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(message))
    print(f"{kind}: {line}", file=sys.stderr)


def describe_devices(devices: Sequence[Any]) -> str:
    """Such as '8 × NVIDIA H100' or '1 × cpu'."""
    kinds = Counter(device.device_kind for device in devices)
    return ", ".join(f"{count} × {kind}" for kind, count in kinds.items())


@contextmanager
def notice_of_compiling() -> Iterator[None]:
    """Says once that a wait is for the compiler: at the start if the cache is empty or off."""
    import jax

    said = threading.Lock()

    def say(event: str = _CACHE_MISS, **_: Any) -> None:
        if event == _CACHE_MISS and said.acquire(blocking=False):
            later = "Later runs reuse them." if cache else "The cache is off, so every run does."
            print(f"Compiling the networks for this machine. {later}", flush=True)

    settings = jax.config.values
    cache = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    if not cache or ("://" not in cache and not any(Path(cache).glob("*predict*"))):
        say()
    jax.monitoring.register_event_listener(say)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_listener(say)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each item. A terminal gets a bar, a log a line each tenth."""
    if total < 2:
        yield lambda: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(description, total=total)
            yield lambda: bar.advance(task)
    else:
        done = 0

        def advance() -> None:
            nonlocal done
            done += 1
            if done % max(total // 10, 10) == 0:
                print(f"{description}: {done}/{total}", flush=True)

        yield advance
