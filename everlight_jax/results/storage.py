"""The result folder: what it holds, whose it is, and whether someone has changed it.

    envmap.exr  residual.exr  lights.json  preview.png     for the user
    photo_copy.jpg|png|exr  state.safetensors              what an edit or an export needs
    result.json                                            the record; written last

Nothing in it names a path, so it can be moved or sent to someone else.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_folder, was_interrupted
from everlight_jax.io.files import require_file
from everlight_jax.io.hdr import is_whole
from everlight_jax.io.photos import COPY_NAMES

VERSION = 1
ENVMAP, RESIDUAL, LIGHTS, PREVIEW = "envmap.exr", "residual.exr", "lights.json", "preview.png"
STATE, RECORD = "state.safetensors", "result.json"
NAMES = (ENVMAP, RESIDUAL, LIGHTS, PREVIEW, STATE, RECORD, *COPY_NAMES)
_REMEDY = "Choose another folder, or pass --overwrite to replace it."


class Origin(NamedTuple):
    """Which photo a result is of, as hashes, which give away neither its name nor its place."""

    content: str
    place: str | None = None  # Of the absolute path; None for an array.

    @classmethod
    def of_file(cls, path: Path) -> "Origin":
        require_file(path)
        return cls(_digest(path), hashlib.sha256(os.fsencode(path.resolve())).hexdigest())

    def matches(self, other: "Origin") -> bool:
        """The same photo, though it may since have been moved, or retouched."""
        return self.content == other.content or (self.place or False) == other.place


@dataclasses.dataclass(frozen=True)
class Record:
    origin: Origin
    weights_sha256: str  # Of the weights that made the maps.
    options: dict[str, Any] | None  # What the estimate was asked for; None after an edit.
    width: int
    drawn: dict[str, Any]  # lights.json as the maps show it, whatever the user types there later.
    files: dict[str, str] = dataclasses.field(default_factory=dict)  # The SHA-256 of each.


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        cause = f"has no {RECORD}, so is not a result" if folder.exists() else "no such folder"
        raise EverLightError(f"{folder}: {cause}. Give a folder like DIR/<photo's name>.")
    try:
        document = json.loads(path.read_bytes())
        if (version := document["version"]) > VERSION:
            raise EverLightError(
                f"{folder}: a result of format {version}, and this release reads up to {VERSION}. "
                "Upgrade everlight-jax."
            )
        fields = {field.name: document[field.name] for field in dataclasses.fields(Record)}
        files = {name: digest for name, digest in fields["files"].items() if name in NAMES}
        return Record(**fields | {"origin": Origin(**fields["origin"]), "files": files})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> EverLightError:
    return EverLightError(
        f"{path}: is missing or damaged. Estimate the photo again with --overwrite."
    )


@contextmanager
def new_result(folder: Path, record: Record) -> Iterator[Path]:
    """Yields an empty folder to fill. Its files and their record then appear together."""
    replaced = (folder / RECORD).is_file()
    with atomic_folder(folder, last=RECORD) as draft:
        yield draft
        files = {path.name: _digest(path) for path in sorted(draft.iterdir())}
        document = vars(record) | {"origin": record.origin._asdict(), "files": files}
        (draft / RECORD).write_text(json.dumps({"version": VERSION} | document, indent=1) + "\n")
    for name in set(COPY_NAMES) - files.keys() if replaced else ():
        (folder / name).unlink(missing_ok=True)


def require_replaceable(folder: Path, origin: Origin, seen: dict[str, str]) -> None:
    """Refuses another photo's result, and files changed by hand unless they are as `seen`."""
    if record := _own_record(folder, origin):
        _require_untouched(folder, _changed(folder, record, seen))


def is_finished(folder: Path, origin: Origin, options: dict[str, Any], weights_hash: str) -> bool:
    """Whether this estimate is already there. If not, refuses to lose what the user has made."""
    record = _own_record(folder, origin)
    if record is None:
        return False
    if record.options is None:
        raise EverLightError(f"{folder}: holds an edited result. {_REMEDY}")
    same = (record.origin.content, record.options) == (origin.content, options)
    if same and record.weights_sha256 == weights_hash and not _lost(folder, record):
        return True
    _require_untouched(folder, _changed(folder, record, {}))
    return False


def fingerprints(folder: Path, record: Record) -> dict[str, str]:
    """The hashes of the result's files as they are now, without those that are lost."""
    lost = _lost(folder, record)
    return {name: _digest(folder / name) for name in record.files if name not in lost}


def is_result_file(path: Path) -> bool:
    """So that a search for photos does not take earlier previews and maps for them."""
    return path.name in NAMES and (path.parent / RECORD).is_file()


def _own_record(folder: Path, origin: Origin) -> Record | None:
    if (folder / RECORD).exists():
        record = read_record(folder)
        if not record.origin.matches(origin):
            raise EverLightError(f"{folder}: is the result of another photo. {_REMEDY}")
        return record
    strangers = [name for name in NAMES if (folder / name).exists()]
    if strangers and not was_interrupted(folder):
        raise EverLightError(f"{folder}: is no result, but holds a {strangers[0]}. {_REMEDY}")
    return None


def _lost(folder: Path, record: Record) -> list[str]:
    """Files that are missing or cut off, as after a broken copy. Nobody made those on purpose."""
    return [
        name
        for name in record.files
        if not (path := folder / name).is_file()
        or not path.stat().st_size
        or (path.suffix == ".exr" and not is_whole(path))
    ]


def _changed(folder: Path, record: Record, seen: dict[str, str]) -> list[str]:
    now = fingerprints(folder, record)
    return [name for name in now if now[name] not in (record.files[name], seen.get(name))]


def _require_untouched(folder: Path, changed: list[str]) -> None:
    if changed:
        raise EverLightError(f"{folder}: its {changed[0]} was edited after it was made. {_REMEDY}")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
