"""`lights.jsonl`: one line for each photo, with its lights, camera and harmonics.

Lines are appended under a lock, so that shards can share the file and a killed job loses about a
second's work. A photo that is redone gets a new line, and its old one goes when the job ends.
"""

import dataclasses
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import SCRATCH, atomic_file
from everlight_jax.io.folders import refusal
from everlight_jax.io.lights_json import VERSION, lights_document
from everlight_jax.io.locks import locked
from everlight_jax.lights.edits import shortest
from everlight_jax.results.lighting import Lighting
from everlight_jax.results.storage import Origin, release
from everlight_jax.results.surroundings import OwnGuide
from everlight_jax.runtime.options import Options
from everlight_jax.runtime.requests import asked_for

NAME = "lights.jsonl"
FLUSH_SECONDS = 1.0
_START = b'{"name": '
_MADE_FROM = ("photo_sha256", "weights_sha256", "options", "release")


@dataclasses.dataclass
class LightsLines:
    """A context manager. Without `overwrite`, it keeps other photos' lines and foreign ones."""

    folder: Path
    weights_hash: str
    overwrite: bool = False
    guide: OwnGuide | None = None

    def __enter__(self) -> "LightsLines":
        self._pending: list[bytes] = []
        self._flushed = time.monotonic()
        self._finished: dict[str, tuple[str, int]] = {}
        if (self.folder / NAME).exists():
            with self._opened() as file:
                for _, line in self._entries(file):
                    self._finished[line["name"]] = line["photo_sha256"], _key(line)
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
        if (self.folder / NAME).exists():
            self._drop_replaced()

    def is_finished(self, name: str, origin: Origin, options: Options) -> bool:
        if self.overwrite or name not in self._finished:
            return False
        content, key = self._finished[name]
        if content != origin.content:
            raise refusal(self.folder / NAME, f"its line for {name} is of another photo")
        return key == _key(self._made_from(origin, options))

    def add(self, name: str, origin: Origin, options: Options, lighting: Lighting) -> None:
        line = {"name": name} | lights_document(lighting.lights, lighting.camera)
        line["harmonics"] = [list(map(shortest, row)) for row in lighting.harmonics()]
        line |= {"camera_source": lighting.camera_source} | self._made_from(origin, options)
        self._pending.append(json.dumps(line).encode() + b"\n")
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._flush()

    def _made_from(self, origin: Origin, options: Options) -> dict[str, Any]:
        asked = asked_for(options, self.guide)
        del asked["seed"], asked["width"]  # Which shape only a map.
        values = origin.content, self.weights_hash, asked, release()
        return dict(zip(_MADE_FROM, values, strict=True))

    def _flush(self) -> None:
        if lines := b"".join(self._pending):
            self._pending.clear()
            with self._opened() as file:
                if size := file.seek(0, os.SEEK_END):
                    file.seek(size - 1)
                    # What a killed job left unfinished must not swallow the next line.
                    lines = lines if file.read(1) == b"\n" else b"\n" + lines
                file.write(lines)
        self._flushed = time.monotonic()

    def _drop_replaced(self) -> None:
        with self._opened() as file:
            kept = set({line["name"]: number for number, line in self._entries(file)}.values())
            file.seek(0)
            if len(kept) == sum(1 for _ in file):
                return
            with atomic_file(self.folder / NAME) as draft, draft.open("wb") as copy:
                file.seek(0)
                copy.writelines(text for number, text in enumerate(file) if number in kept)
                file.close()  # Windows replaces no file that is open.

    def _entries(self, file: BinaryIO) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each whole line with its number. Lines that a kill cut off are passed over."""
        file.seek(0)
        for number, text in enumerate(file):
            try:
                line = json.loads(text)
            except ValueError:
                if text.strip()[: len(_START)] in _START:
                    continue
                line = None
            if isinstance(line, dict) and {"name", "version", *_MADE_FROM} <= line.keys():
                if line["version"] > VERSION:
                    raise EverLightError(
                        f"{file.name}: is of a newer format. Upgrade everlight-jax."
                    )
                yield number, line
            elif not self.overwrite:
                raise refusal(self.folder / NAME, f"its line {number + 1} is not one of ours")

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        path = self.folder / NAME
        try:
            with locked(self.folder / f"{SCRATCH}-lines"), path.open("a+b") as file:
                yield file
        except OSError as error:
            raise EverLightError(
                f"{path}: cannot be written ({error.strerror or error}). Check the path, its "
                "permissions and the free space."
            ) from error


def _key(line: dict[str, Any]) -> int:
    """Small, since a job may hold a million."""
    return hash(json.dumps([line[name] for name in _MADE_FROM], sort_keys=True))
