"""Writing files and folders so that a crash or a full disk leaves nothing half-written."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from everlight_jax.errors import EverLightError


@contextmanager
def atomic_file(path: str | os.PathLike) -> Iterator[Path]:
    """Yields a path with the same suffix to write to, which replaces `path` if all goes well."""
    path = Path(path)
    draft = path.parent / f".partial-{secrets.token_hex(8)}{path.suffix}"
    try:
        with _explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            _flush(draft)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: str | os.PathLike, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def atomic_folder(path: str | os.PathLike, last: str | None = None) -> Iterator[Path]:
    """Yields an empty folder to fill, whose entries appear in `path` if all goes well.

    A new folder appears in one step. An existing one keeps its other entries: those with the new
    names are removed before any arrives, so that old and new are never seen together. The entry
    called `last` leaves first and arrives last, and so marks a folder as whole.
    """
    path = Path(path)
    with _explained(path):
        staging = (path if path.is_dir() else path.parent) / _staging_name(path)
        shutil.rmtree(staging, ignore_errors=True)
        draft = staging / secrets.token_hex(8)
        try:
            draft.mkdir(parents=True)
            yield draft
            for file in filter(Path.is_file, draft.rglob("*")):
                _flush(file)
            _publish(draft, path, last)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def was_interrupted(path: Path) -> bool:
    """Whether a process was killed while `atomic_folder` was filling this existing folder."""
    return (path / _staging_name(path)).is_dir()


def _staging_name(path: Path) -> str:
    """One name for each target, so that the next attempt clears what a killed process left."""
    return f".partial-{hashlib.sha256(os.fsencode(path.resolve().name)).hexdigest()[:16]}"


def _publish(draft: Path, path: Path, last: str | None) -> None:
    if not path.is_dir():
        try:
            draft.rename(path)
            return
        except OSError:
            # Another writer may have made it meanwhile, as the parent of its own folder.
            if not path.is_dir():
                raise
    entries = sorted(draft.iterdir(), key=lambda entry: entry.name == last)
    for entry in reversed(entries):
        old = path / entry.name
        if entry.is_dir() and old.is_dir():
            shutil.rmtree(old)
        else:
            old.unlink(missing_ok=True)
    for entry in entries:
        entry.rename(path / entry.name)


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
            f"{path}: cannot be written ({error.strerror or error}). "
            "Check the path, its permissions and the free space."
        ) from error
