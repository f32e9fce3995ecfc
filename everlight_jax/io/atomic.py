"""Writing files and folders so that no failure, kill or second writer leaves half of one.

A folder's writer works in a hidden, locked scratch folder, and fills its `new`. A new folder then
appears by one rename. In an existing one, the files to be replaced move to `old`, `new` is renamed
`ready`, which is the commit, and its files move in. So whoever finds the scratch folder abandoned
completes the folder from `ready` if that exists, and else from `old`.
"""

import ctypes
import hashlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

from everlight_jax.errors import EverLightError
from everlight_jax.io.files import require_local
from everlight_jax.io.locks import locked

T = TypeVar("T")
SCRATCH = ".partial"
# A folder with more entries is someone's home or project, and is not worth linking whole.
MAX_LINKED_ENTRIES = 256


@contextmanager
def atomic_file(path: str | os.PathLike) -> Iterator[Path]:
    """Yields a path with the same suffix to write to, which replaces `path` if all goes well."""
    path = require_local(Path(path))
    draft = path.parent / f"{SCRATCH}-{secrets.token_hex(8)}{path.suffix}"
    try:
        with _explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            _flush(draft)
            _rename(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: str | os.PathLike, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def atomic_folder(
    path: str | os.PathLike,
    last: str | None = None,
    review: Callable[[Path], Collection[str]] = lambda _: (),
) -> Iterator[Path]:
    """Yields an empty folder to fill, whose files all appear in `path` if all goes well.

    Writers of one folder take turns, and its other files stay. The file `last` leaves first and
    arrives last. `review` gets the filled draft while nobody else can write. It may raise, or add
    to the draft, and returns the names of further files to remove.
    """
    path = require_local(Path(path))
    with _explained(path):
        folder = path.resolve()
        is_new = not folder.is_dir()
        with _scratch(folder, is_new) as scratch:
            draft = scratch / "new"
            draft.mkdir()
            yield draft
            if not is_new:
                _replace(folder, review(draft), last)
                return
            if not folder.is_dir():
                review(draft)
                _flush_all(draft)
                try:
                    _rename(draft, folder)
                    return
                except OSError:
                    if not folder.is_dir():
                        raise
            # Another writer has made the folder meanwhile.
            with _scratch(folder, is_new=False) as inner:
                _rename(draft, inner / "new")
                _replace(folder, review(inner / "new"), last)


def read_whole(folder: Path, read: Callable[[], T]) -> T:
    """What `read` finds in the folder between two writes, after repairing an interrupted one."""
    for _ in range(20):
        settle(folder)
        before = _stamp(folder)
        try:
            found = read()
        except (EverLightError, OSError):
            if _stamp(folder) == before:
                raise
        else:
            if _stamp(folder) == before:
                return found
    return read()


def settle(folder: Path) -> None:
    """Waits for a writer that is at work, or clears up after one that was killed."""
    folder = folder.resolve()
    with suppress(OSError):  # A folder that cannot be written can still be read.
        if _beside(folder).exists():
            with _scratch(folder, is_new=True):
                pass
        if (folder / SCRATCH).exists():
            with _scratch(folder, is_new=False):
                pass


def file_names(folder: Path) -> list[str]:
    """The files and links at any depth, as relative paths with forward slashes."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@contextmanager
def _scratch(folder: Path, is_new: bool) -> Iterator[Path]:
    scratch = _beside(folder) if is_new else folder / SCRATCH
    if any((scratch / name).is_symlink() for name in ("", "lock", "old", "ready")):
        raise OSError(f"{scratch.name} holds a link")

    def clear() -> None:
        _complete(folder, scratch)
        if (scratch / "new").exists():
            shutil.rmtree(scratch / "new")
        if not is_new:
            shutil.rmtree(_beside(folder, "-twin"), ignore_errors=True)

    with locked(scratch):
        clear()
        try:
            yield scratch
        finally:
            with suppress(OSError):  # Then it is left to the next reader or writer.
                clear()


def _beside(folder: Path, ending: str = "") -> Path:
    """One name for each folder, so that the next attempt clears what a killed process left."""
    digest = hashlib.sha256(os.fsencode(folder.name)).hexdigest()
    return folder.parent / f"{SCRATCH}-{digest[:16]}{ending}"


def _replace(folder: Path, obsolete: Collection[str], last: str | None) -> None:
    draft = folder / SCRATCH / "new"
    _flush_all(draft)
    names = sorted({*file_names(draft), *obsolete}, key=lambda name: (name != last, name))
    if blocked := [name for name in names if (folder / name).is_dir()]:
        raise OSError(f"its {blocked[0]} is a folder")
    with _behind_twin(folder, names) as real:
        scratch = real / SCRATCH
        for name in names:
            if os.path.lexists(real / name):
                _move(real, scratch / "old", name)
        _rename(scratch / "new", scratch / "ready")
        _move_in(scratch / "ready", real, last)


def _complete(folder: Path, scratch: Path) -> None:
    """Leaves the folder wholly new if the write was committed, and else wholly old."""
    old, ready = scratch / "old", scratch / "ready"
    _move_in(ready if ready.exists() else old, folder)
    for spent in filter(Path.exists, (old, ready)):
        shutil.rmtree(spent)


def _move_in(source: Path, folder: Path, last: str | None = None) -> None:
    for name in sorted(file_names(source), key=lambda name: name == last):
        if not os.path.lexists(folder / name):  # Whatever has been put there since is newer.
            _move(source, folder, name)


def _move(source: Path, target: Path, name: str) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    _rename(source / name, target / name)


@contextmanager
def _behind_twin(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Yields where the folder is while a twin of hard links has its name, if that can be done.

    Other programs then see the change as one step, even if this process is killed. The folder
    itself comes back, and not a copy, since shells and viewers hold on to it.
    """
    twin, ours = _beside(folder, "-twin"), {PurePosixPath(name).parts[0] for name in names}
    try:
        entries = list(os.scandir(folder))
        # A subfolder may be large, or be another result with a writer of its own.
        subfolders = {entry.name for entry in entries if entry.is_dir()} - ours - {SCRATCH}
        if subfolders or len(entries) > MAX_LINKED_ENTRIES or sys.platform == "win32":
            raise OSError
        shutil.copytree(folder, twin, symlinks=True, copy_function=os.link)
        _exchange(folder, twin)
    except OSError:
        entries = None
    if entries is None:
        yield folder
        return
    try:
        yield twin
    except BaseException:
        _complete(twin, twin / SCRATCH)
        raise
    finally:
        # If that failed, the folder is not whole, and the twin stays in its place.
        if not file_names(twin / SCRATCH / ("ready" if _committed(twin) else "old")):
            _exchange(folder, twin)
            for name in set(os.listdir(twin)) - {entry.name for entry in entries}:
                _move(twin, folder, name)  # Another program saved it at that very moment.


def _committed(folder: Path) -> bool:
    return (folder / SCRATCH / "ready").exists()


def _exchange(first: Path, second: Path) -> None:
    """Swaps two names in one step, as the local disks of Linux and macOS can."""
    libc, here, swap = ctypes.CDLL(None), -100, 2
    one, other = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        failed = libc.renamex_np(one, other, swap)
    else:
        failed = not hasattr(libc, "renameat2") or libc.renameat2(here, one, here, other, swap)
    if failed:
        raise OSError("its files could not be swapped")


def _rename(source: Path, target: Path) -> None:
    # On Windows, virus scanners and indexers hold a fresh file for a moment.
    for pause in (0.05, 0.2, 0.75) if sys.platform == "win32" else ():
        with suppress(PermissionError):
            os.replace(source, target)
            return
        time.sleep(pause)
    os.replace(source, target)


def _stamp(folder: Path) -> tuple[int, int, bool] | None:
    with suppress(OSError):
        status = folder.stat()
        return status.st_ino, status.st_mtime_ns, (folder / SCRATCH).exists()
    return None


def _flush_all(draft: Path) -> None:
    for name in file_names(draft):
        _flush(draft / name)


def _flush(file: Path) -> None:
    """Without this, a power cut after the rename can leave an empty file under the final name."""
    with file.open("r+b") as handle:
        os.fsync(handle.fileno())


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EverLightError(
            f"{path}: cannot be written ({error.strerror or error}). Check the path, its "
            "permissions and the free space, and close any program that has its files open."
        ) from error
