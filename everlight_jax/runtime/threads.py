"""Threads for decoding and encoding, which release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def usable_cores() -> int:
    """Those that a scheduler has granted, which may be few of the machine's."""
    granted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(granted or 1, 32)


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """On Ctrl-C or an error, work that has begun ends whole and the rest is dropped."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(
    read: Callable[[Item], Value], items: Iterable[Item], batch_size: int
) -> Iterator[tuple[Item, Future[Value]]]:
    """Each item with the future of `read(item)`, in order, staying one batch ahead and no more."""
    pending: deque[tuple[Item, Future[Value]]] = deque()
    with thread_pool() as pool:
        for item in items:
            pending.append((item, pool.submit(read, item)))
            if len(pending) > max(batch_size, usable_cores()):
                yield pending.popleft()
        while pending:
            yield pending.popleft()
