"""The folder in which the editor keeps its work.

Each photo has a result folder there, named for the photo and its content, with these files too:

    work.json       the newest state and its undo history, written at every edit
    original.*      the photo as it was given, for exports at full size
    thumbnail.jpg   for the list of recent work
    guide-ID        each panorama that was dropped in, as a guide, so that undo can return to it
"""

import contextlib
import dataclasses
import hashlib
import json
import re
import shutil
import unicodedata
from pathlib import Path
from typing import Any

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_file, write_text
from everlight_jax.io.photos import Photo
from everlight_jax.results import storage
from everlight_jax.results.surroundings import OwnGuide

VERSION = 1
WORK, ORIGINAL, THUMBNAIL = "work.json", "original", "thumbnail.jpg"
THUMBNAIL_SIDE = 480
HASH_DIGITS = 12
_KEY = re.compile(rf"[A-Za-z0-9_-]+-[0-9a-f]{{{HASH_DIGITS}}}")


@dataclasses.dataclass(frozen=True)
class Work:
    name: str
    initial: dict[str, Any]  # The state in which the photo was first opened.
    state: dict[str, Any]
    past: list[Any]
    future: list[Any]
    revision: int  # Counts the states saved, so that an older tab cannot replace a newer one's.
    drawn: int  # The revision that the result's own files show,
    stamp: str  # and their hash then, which tells when something else has edited them.


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        try:
            self.root.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise EverLightError(
                f"{root}: cannot hold the editor's work ({error.strerror}). "
                "Give --workspace another folder."
            ) from None

    def key_for(self, name: str, digest: str) -> str:
        """The same content has the same work, whatever it is called this time."""
        ending, stem = f"-{digest[:HASH_DIGITS]}", plain_stem(name)
        return next((key for key in self.works() if key.endswith(ending)), stem + ending)

    def works(self) -> list[str]:
        """Their keys, which are the names of their folders."""
        found = (path.parent.name for path in self.root.glob(f"*/{WORK}"))
        return sorted(filter(_KEY.fullmatch, found))

    def folder(self, key: str) -> Path:
        if not (_KEY.fullmatch(key) and (self.root / key / WORK).is_file()):
            raise EverLightError(f"This work is not in {self.root}. Open its photo again.")
        return self.root / key

    def read(self, key: str) -> Work | None:
        """None for a damaged file, which the result beside it can stand in for."""
        path = self.folder(key) / WORK
        with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
            fields = json.loads(path.read_bytes())
            if fields.pop("version") > VERSION:
                raise EverLightError(f"{path}: is from a later release. Upgrade everlight-jax.")
            return Work(**fields)
        return None

    def write(self, key: str, work: Work) -> Work:
        write_text(self.root / key / WORK, json.dumps({"version": VERSION} | vars(work)))
        return work

    def keep_pictures(self, key: str, photo: Photo, original: Path | None) -> None:
        thumbnail = photo.to_image().convert("RGB")
        thumbnail.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        with atomic_file(self.root / key / THUMBNAIL) as draft:
            thumbnail.save(draft, quality=85)
        if original:
            with atomic_file(self.root / key / f"{ORIGINAL}{original.suffix}") as draft:
                shutil.copyfile(original, draft)

    def original(self, key: str) -> Path | None:
        """A result holds only a reduced copy, but its photo may have been opened here too."""
        content = storage.read_record(self.folder(key)).origin.content
        return next(self.root.glob(f"*-{content[:HASH_DIGITS]}/{ORIGINAL}*"), None)

    def keep_guide(self, key: str, guide: OwnGuide) -> None:
        with atomic_file(self._guide_path(key, guide.sha256)) as draft:
            draft.write_bytes(guide.to_bytes())

    def guide(self, key: str, sha256: str) -> OwnGuide:
        try:
            return OwnGuide.from_bytes(self._guide_path(key, sha256).read_bytes())
        except FileNotFoundError:
            raise EverLightError(
                f"Your panorama is no longer in {self.root / key}. Drop it in again."
            ) from None

    def _guide_path(self, key: str, sha256: str) -> Path:
        return self.root / key / f"guide-{plain_stem(sha256)[:HASH_DIGITS]}"

    def recent(self) -> list[dict[str, Any]]:
        """The last edited first."""
        entries = []
        for key in self.works():
            with contextlib.suppress(EverLightError, OSError):
                work, time = self.read(key), (self.root / key / WORK).stat().st_mtime
                entries.append({"id": key, "name": work.name if work else key, "time": time})
        return sorted(entries, key=lambda entry: -entry["time"])

    def remove(self, key: str) -> None:
        shutil.rmtree(self.folder(key))


def plain_stem(name: str) -> str:
    """As much of a file's name as is safe in any path and address."""
    letters = unicodedata.normalize("NFKD", Path(name).stem).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-")[:40] or "photo"


def stamp_of(result: Path) -> str:
    """A hash that changes whenever a result is saved, or its lights.json is edited."""
    paths = (result / name for name in (storage.RECORD, storage.LIGHTS))
    return hashlib.sha256(b"".join(p.read_bytes() for p in paths if p.exists())).hexdigest()
