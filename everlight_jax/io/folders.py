"""Output folders that lose nothing: results, fits and exports.

Each holds a record, a JSON file that says what it was made from and has the hash of every file
that was written. That tells our files, which a rerun may replace, from the user's work.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_folder, file_names, read_whole
from everlight_jax.io.hdr import is_whole

RECORDS = RESULT_RECORD, FIT_RECORD, EXPORT_RECORD = (
    "result.json",
    ".everlight-fit.json",
    ".everlight-export.json",
)


@dataclasses.dataclass(frozen=True)
class OutputFolder:
    """One write of one folder. Without `overwrite`, it replaces only what it could make again."""

    path: Path
    record: str  # The record's name.
    # Given the record that is there, why the folder is not ours to replace: "is another photo's".
    objection: Callable[[dict[str, Any]], str | None]
    overwrite: bool = False
    # The hashes of files that were changed by hand, and whose changes this write carries over.
    seen: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @contextmanager
    def write(self, fields: dict[str, Any], keep_earlier: bool = False) -> Iterator[Path]:
        """Yields an empty folder to fill. Its files and a record with `fields` appear together.

        Untouched files of the last write that this one lacks go, unless `keep_earlier` is set.
        """

        def review(draft: Path) -> list[str]:
            new = {name: digest(draft / name) for name in file_names(draft) if name != self.record}
            earlier = self._require_replaceable(new)
            left = {name: earlier[name] for name in earlier.keys() - new.keys()}
            listed = left | new if keep_earlier else new
            text = json.dumps(fields | {"files": listed}, indent=1) + "\n"
            (draft / self.record).write_text(text, encoding="utf-8")
            now = {} if keep_earlier else fingerprints(self.path, left)
            return [name for name in now if now[name] == left[name]]

        with atomic_folder(self.path, self.record, review) as draft:
            yield draft

    def check(self, names: Collection[str]) -> None:
        """Refuses as a `write` of these files would, before the work of making them."""
        read_whole(self.path, lambda: self._require_replaceable(dict.fromkeys(names)))

    def _require_replaceable(self, new: Mapping[str, str | None]) -> dict[str, str]:
        """Returns the hashes in the record that is there."""
        document = read_document(self.path / self.record)
        earlier = document["files"] if document else {}
        if self.overwrite:
            return earlier
        if document is None and (self.path / self.record).exists():
            raise refusal(self.path, f"its {self.record} is damaged, or is not ours")
        if document and (cause := self.objection(document)):
            raise refusal(self.path, cause)
        for name in sorted(new):
            file = self.path / name
            if not file.is_file() or (name in earlier and is_lost(file)):
                continue
            if digest(file) in (new[name], earlier.get(name), self.seen.get(name)):
                continue
            if name in earlier:
                raise refusal(self.path, f"its {name} was edited after it was made")
            kind = "has other files too:" if document else "is no result, but holds"
            raise refusal(self.path, f"{kind} a {name} that would be replaced")
        return earlier


def refusal(folder: Path, cause: str) -> EverLightError:
    return EverLightError(
        f"{folder}: {cause}. Choose another folder, or pass --overwrite to replace it."
    )


def read_document(record: Path) -> dict[str, Any] | None:
    """None if it is missing or no record. A name in it that leads out of its folder is dropped."""
    try:
        document = json.loads(record.read_bytes())
        files = {name: value for name, value in document["files"].items() if _is_below(name)}
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return document | {"files": files}


def our_files(folder: Path) -> set[str]:
    """The names that the folder's records list, so that a search does not take them for inputs."""
    documents = (read_document(folder / record) for record in RECORDS)
    return {name for document in documents if document for name in document["files"]}


def fingerprints(folder: Path, names: Collection[str]) -> dict[str, str]:
    """The hashes of these files as they are now, without those that are lost."""
    return {name: digest(folder / name) for name in names if not is_lost(folder / name)}


def is_lost(file: Path) -> bool:
    """Missing or cut off, as after a broken copy. Nobody makes such a file on purpose."""
    if not file.is_file() or not file.stat().st_size:
        return True
    return file.suffix == ".exr" and not is_whole(file)


def digest(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _is_below(name: str) -> bool:
    path = PureWindowsPath(name)  # Which knows both kinds of slash, and drives.
    return bool(path.parts) and not path.anchor and ".." not in path.parts
