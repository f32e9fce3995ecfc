"""A lock between processes and threads, which ends with its holder and leaves no file."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PATIENCE_SECONDS = 300
_HELD = (errno.EAGAIN, errno.EACCES, errno.EDEADLK)
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the scratch folder and waits for sole use of it. It goes again if it is left empty."""
    lock, deadline = folder / "lock", time.monotonic() + PATIENCE_SECONDS
    while (descriptor := _acquire(lock)) is None:
        if time.monotonic() > deadline:
            raise TimeoutError("another process is still writing it")
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / "lock-taken").rmdir()
        # Windows removes no open file. Elsewhere the name must go first, while it is still ours.
        if sys.platform == "win32":
            os.close(descriptor)
        with suppress(OSError):
            lock.unlink()
        if sys.platform != "win32":
            os.close(descriptor)
        with suppress(OSError):
            folder.rmdir()


def _acquire(lock: Path) -> int | None:
    lock.parent.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        lock.parent.mkdir()
    descriptor = None
    try:
        # The last holder may remove the file and its folder at any moment.
        with suppress(FileNotFoundError):
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
            if _take(descriptor, lock):
                ours, descriptor = descriptor, None
                return ours
        return None
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _take(descriptor: int, lock: Path) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return _take_marker(lock.with_name("lock-taken"))
        if error.errno not in _HELD:
            raise
        return False
    # A lock on a file that has lost its name keeps nobody out. A marker needs no such check.
    return os.path.samestat(os.fstat(descriptor), lock.stat())


def _take_marker(marker: Path) -> bool:
    """For disks without locks, such as Lustre with `noflock`. A killed holder's marker expires."""
    try:
        marker.mkdir()
    except FileExistsError:
        if time.time() - marker.stat().st_mtime > PATIENCE_SECONDS / 2:
            marker.rmdir()
        return False
    return True
