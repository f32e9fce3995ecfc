"""What commands print: errors, the devices in use and progress."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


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
