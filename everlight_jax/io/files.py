"""Finding input files, and saying what is wrong with one before a decoder sees it."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from everlight_jax.errors import EverLightError, UsageError

# Where file servers, archives and editors keep thumbnails and deleted files.
SERVICE_FOLDERS = {
    *("@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "__macosx"),
    *("$recycle.bin", "system volume information", "lost+found"),
}


def require_local(path: Path) -> Path:
    """Refuses a URL, which `Path` would take for a folder called `gs:`. A drive has one letter."""
    if scheme := re.match(r"([a-zA-Z][a-zA-Z0-9+.-]+):[/\\]", str(path)):
        raise UsageError(
            f"{scheme[1]}://{path.as_posix()[scheme.end() :]}: is a URL. Give a folder on this "
            "machine, and copy it there afterwards."
        )
    return path


def require_file(path: Path) -> None:
    """Refuses a path that is missing, a folder, unreadable or empty."""
    if path.is_dir():
        raise EverLightError(f"{path}: is a folder. Name a file in it.")
    try:
        with path.open("rb") as handle:
            empty = not handle.read(1)
    except OSError as error:
        raise EverLightError(f"{path}: {error.strerror}. Check the path.") from error
    if empty:
        raise EverLightError(f"{path}: the file is empty. Copy or export it again.")


def require_size(path: Path | str, width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise EverLightError(
            f"{path}: {width}×{height} is over the limit of {limit // 10**6} megapixels. "
            "Save a smaller copy."
        )


def find_files(folder: Path, suffixes: Collection[str], skip: Path | None = None) -> list[Path]:
    """The files at any depth with one of `suffixes` in any case, in order of their paths.

    Hidden entries are left out, as are `SERVICE_FOLDERS`, the folder `skip` and links that lead
    back to a parent.
    """
    skipped = {skip.resolve()} if skip else set()

    def walk(current: Path, closed: set[Path]) -> list[Path]:
        closed = closed | {current.resolve()}
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError as error:
            raise EverLightError(f"{current}: {error.strerror}. Check the path.") from error
        found = []
        for entry in entries:
            path = current / entry.name
            if entry.name.startswith(".") or _is_service_folder(entry.name):
                continue
            if entry.is_dir():
                found += [] if path.resolve() in closed else walk(path, closed)
            elif path.suffix.lower() in suffixes:
                found.append(path)
        return found

    return walk(folder, skipped)


def _is_service_folder(name: str) -> bool:
    return name.lower() in SERVICE_FOLDERS or name.endswith(".lrdata")  # Lightroom's previews.


def output_names(paths: Sequence[Path]) -> list[str]:
    """Each path without its suffix, or with it where the short name would be another's too.

    Case is ignored, since many disks ignore it.
    """
    short = [path.with_suffix("").as_posix() for path in paths]
    full = [path.as_posix() for path in paths]
    taken = Counter(name.casefold() for name in short + full)
    return [
        name if taken[name.casefold()] == 1 else whole
        for name, whole in zip(short, full, strict=True)
    ]
