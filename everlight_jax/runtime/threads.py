"""Threads for decoding and encoding, which release the interpreter's lock."""

import functools
import os
import threading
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


def once(make: Callable[[], Value]) -> Callable[[], Value]:
    """Remembers the value. Threads that ask for it together wait for one call."""
    lock, cached = threading.Lock(), functools.cache(make)

    def value() -> Value:
        with lock:
            return cached()

    return value


@contextmanager
def thread_pool(threads: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """On Ctrl-C or an error, work that has begun ends whole and the rest is dropped."""
    pool = ThreadPoolExecutor(threads or usable_cores())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(
    read: Callable[[Item], Value], items: Iterable[Item], batch_size: int
) -> Iterator[tuple[Item, Future[Value]]]:
    """`in_order` on all the cores, staying one batch ahead and no more."""
    return in_order(read, items, max(batch_size, usable_cores()), usable_cores())


def in_order(
    work: Callable[[Item], Value], items: Iterable[Item], ahead: int, threads: int
) -> Iterator[tuple[Item, Future[Value]]]:
    """Each item with the future of `work(item)`, while `ahead` more are under way."""
    pending: deque[tuple[Item, Future[Value]]] = deque()
    with thread_pool(threads) as pool:
        try:
            for item in items:
                pending.append((item, pool.submit(work, item)))
                while pending and (len(pending) > ahead or pending[0][1].done()):
                    yield pending.popleft()
        except Exception:  # The source has failed, which should not cost what it gave before.
            yield from pending
            pool.shutdown()
            raise
        while pending:
            yield pending.popleft()
        pool.shutdown()  # The caller may not have waited for its futures yet, so none is dropped.
