"""The result folder: what it holds, whose it is, and whether it is finished.

    envmap.exr  residual.exr  lights.json  preview.png     for the user
    photo_copy.jpg|png|exr  state.safetensors              what an edit or an export needs
    result.json                                            the record

Nothing in it names a path, so it can be moved or sent to someone else.
"""

import dataclasses
import functools
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from everlight_jax.errors import EverLightError
from everlight_jax.io import folders
from everlight_jax.io.atomic import read_whole, settle
from everlight_jax.io.files import require_file
from everlight_jax.io.photos import COPY_NAMES

VERSION = 2
ENVMAP, RESIDUAL, LIGHTS, PREVIEW = "envmap.exr", "residual.exr", "lights.json", "preview.png"
STATE, RECORD = "state.safetensors", folders.RESULT_RECORD
# What every result has. Its record lists all of its files.
NAMES = (ENVMAP, RESIDUAL, LIGHTS, PREVIEW, STATE)


class Origin(NamedTuple):
    """Which photo a result is of, as a hash, which gives away neither its name nor its place."""

    content: str

    @classmethod
    def of_file(cls, path: Path) -> "Origin":
        require_file(path)
        return cls(folders.digest(path))


@functools.cache
def release() -> str:
    return metadata.version("everlight-jax")


@dataclasses.dataclass(frozen=True)
class Record:
    origin: Origin
    weights_sha256: str  # Of the weights that made the maps.
    options: dict[str, Any] | None  # What the estimate was asked for; None after an edit.
    width: int
    drawn: dict[str, Any]  # lights.json as the maps show it, whatever the user types there later.
    files: dict[str, str] = dataclasses.field(default_factory=dict)  # The SHA-256 of each.
    extra: dict[str, Any] = dataclasses.field(default_factory=dict)  # Empty in format 1.
    version: int = VERSION
    release: str | None = dataclasses.field(default_factory=release)  # None in format 1.


def read_record(folder: Path) -> Record:
    """To read the files that it lists as well, do both inside `atomic.read_whole`."""
    settle(folder)
    path = folder / RECORD
    if not path.is_file():
        cause = f"has no {RECORD}, so is not a result" if folder.exists() else "no such folder"
        raise EverLightError(f"{folder}: {cause}. Give a folder like DIR/<photo's name>.")
    return _parse(folder, folders.read_document(path))


def damaged(path: Path) -> EverLightError:
    return EverLightError(
        f"{path}: is missing or damaged. Estimate the photo again with --overwrite."
    )


def new_result(
    folder: Path, record: Record, overwrite: bool = True, seen: Mapping[str, str] | None = None
) -> AbstractContextManager[Path]:
    """Yields an empty folder to fill. Its files and their record then appear together.

    Without `overwrite`, it refuses to replace another photo's result, and files changed by hand
    unless their hashes are in `seen`.
    """
    fields = {"version": VERSION} | vars(record) | {"origin": record.origin._asdict()}
    return _output(folder, record.origin, overwrite, seen).write(fields)


def require_replaceable(folder: Path, origin: Origin, seen: dict[str, str]) -> None:
    _output(folder, origin, seen=seen).check([*NAMES, *COPY_NAMES])


def is_finished(folder: Path, origin: Origin, options: dict[str, Any], weights_hash: str) -> bool:
    """Whether this estimate is already there. If not, refuses to lose what the user has made."""

    def inspect() -> bool:
        if (folder / RECORD).exists():
            record = read_record(folder)
            made = record.origin, record.options, record.weights_sha256, record.release
            same = record.version == VERSION and made == (origin, options, weights_hash, release())
            if same and not any(folders.is_lost(folder / name) for name in record.files):
                return True
            if record.origin == origin and record.options is None:
                raise folders.refusal(folder, "holds an edited result")
        _output(folder, origin).check([*NAMES, *COPY_NAMES])
        return False

    return read_whole(folder, inspect)


def fingerprints(folder: Path, record: Record) -> dict[str, str]:
    """The hashes of the result's files as they are now, without those that are lost."""
    return folders.fingerprints(folder, record.files)


def is_result_file(path: Path) -> bool:
    return path.name in (*NAMES, *COPY_NAMES) and (path.parent / RECORD).is_file()


def _output(
    folder: Path, origin: Origin, overwrite: bool = False, seen: Mapping[str, str] | None = None
) -> folders.OutputFolder:
    def objection(document: dict[str, Any]) -> str | None:
        if _parse(folder, document).origin != origin:
            return "is the result of another photo, or of another version of this one"
        return None

    return folders.OutputFolder(folder, RECORD, objection, overwrite, seen or {})


def _parse(folder: Path, document: Any) -> Record:
    try:
        if (version := document["version"]) > VERSION:
            raise EverLightError(
                f"{folder}: a result of format {version}, and this release reads up to {VERSION}. "
                "Upgrade everlight-jax."
            )
        if version == 1:
            document = document | {"extra": {}, "release": None}
        fields = {field.name: document[field.name] for field in dataclasses.fields(Record)}
        fields["origin"] = Origin(fields["origin"]["content"])
        return Record(**fields)
    except (KeyError, TypeError) as error:
        raise damaged(folder / RECORD) from error
