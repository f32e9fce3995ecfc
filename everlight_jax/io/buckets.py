"""Paths that may lie in a Cloud Storage bucket.

A bucket has no locks, appends or folders to rename, but an object appears whole or not at all.
Libraries that want a real file get a local copy.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.atomic import atomic_file


def in_bucket(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs:/")  # pathlib drops the second slash.


def as_path(path: str | os.PathLike[str]) -> Path:
    """A local path, or an `etils.epath` one, which has the same methods."""
    text = os.fspath(path)
    if text.startswith(("s3:/", "az:/")):
        raise UsageError(f"{text}: only gs:// buckets are supported. Copy the files to one.")
    if not in_bucket(text):
        return Path(text)
    from etils import epath

    _filesystem()
    return cast(Path, epath.Path("gs://" + text.removeprefix("gs:").lstrip("/")))


def absolute(path: str | os.PathLike[str]) -> Path:
    return as_path(path if in_bucket(path) else os.path.abspath(path))


def list_objects(folder: Path) -> dict[str, dict[str, Any]]:
    """What lies at any depth in a bucket's folder, by relative path, from one listing."""
    prefix = os.fspath(folder).removeprefix("gs://").rstrip("/") + "/"
    with explained(folder):
        found = _filesystem().find(os.fspath(folder), detail=True)
    return {
        name.removeprefix(prefix): about
        for name, about in sorted(found.items())
        if name.startswith(prefix) and not name.endswith("/")
    }


def list_files(folder: Path) -> list[Path]:
    """The files directly in a folder, which may be absent."""
    if in_bucket(folder):
        return [folder / name for name in list_objects(folder) if "/" not in name]
    return sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []


def remove(paths: Iterable[Path]) -> None:
    def unlink(path: Path) -> None:
        with explained(path), suppress(FileNotFoundError):
            _filesystem().rm_file(os.fspath(path)) if in_bucket(path) else path.unlink()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(unlink, paths))


def exists(path: Path) -> bool:
    with explained(path):
        return path.exists()


def stamp(path: Path) -> Any:
    """A value that changes whenever the file does, found without reading it."""
    if in_bucket(path):
        with explained(path):
            return _filesystem().info(os.fspath(path))["generation"]
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def local_copy(path: Path) -> Iterator[Path]:
    """The file itself, or a download of it. Errors about the copy name the original."""
    if not in_bucket(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        with explained(path):
            _filesystem().get_file(os.fspath(path), str(copy))
        try:
            yield copy
        except EverLightError as error:
            error.args = (str(error).replace(str(copy), str(path)),)
            raise


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a local path to write to, which replaces `path` in one step if all goes well."""
    if not in_bucket(path):
        with atomic_file(path) as draft:
            yield draft
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (draft := Path(folder, path.name))
        upload(draft, path)


def upload(file: Path, path: Path) -> None:
    with explained(path):
        _filesystem().put_file(str(file), os.fspath(path))


def write_whole(path: Path, text: str) -> None:
    with whole_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


class Mirror:
    """A local folder to append in, which `sync` copies to `folder` if that is in a bucket."""

    def __init__(self, folder: Path) -> None:
        self.is_remote, self._folder = in_bucket(folder), folder
        self.local = Path(tempfile.mkdtemp()) if self.is_remote else folder
        self._sent: dict[Path, Any] = {}

    def fetch(self, name: str) -> None:
        if self.is_remote and exists(self._folder / name):
            with local_copy(self._folder / name) as copy:
                shutil.copyfile(copy, self.local / name)

    def sync(self) -> None:
        for file in filter(Path.is_file, self.local.rglob("*") if self.is_remote else ()):
            if (state := stamp(file)) != self._sent.get(file):
                upload(file, self._folder / file.relative_to(self.local).as_posix())
                self._sent[file] = state

    def close(self) -> None:
        """Drops what has not been synchronised."""
        if self.is_remote:
            shutil.rmtree(self.local, ignore_errors=True)


class BucketError(EverLightError):
    """The bucket failed, which says nothing about the file."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except EverLightError:
        raise
    except Exception as error:  # gcsfs, aiohttp and google-auth share no base class.
        if not in_bucket(path):
            raise
        cause = "not found" if isinstance(error, FileNotFoundError) else str(error)[:200]
        raise BucketError(f"{path}: {cause}. Check the path, and your access to it.") from error


def _filesystem() -> Any:
    try:
        import fsspec.config
        import gcsfs  # noqa: F401
    except ImportError as error:
        raise EverLightError(
            "Buckets need more packages. In a clone, run: pip install '.[train]'"
        ) from error
    # Other hosts write here too, so a remembered listing would be wrong. epath reads this as well.
    for protocol in ("gs", "gcs"):
        fsspec.config.conf.setdefault(protocol, {}).setdefault("cache_timeout", 0)
    return fsspec.filesystem("gs")
