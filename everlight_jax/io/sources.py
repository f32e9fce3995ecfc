"""An image file's content, on disk or in memory, and the name that messages give it."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.files import require_file

ENCODED = (str, os.PathLike, bytes, bytearray, memoryview)


class Source(NamedTuple):
    name: str
    content: Path | bytes

    @classmethod
    def of(cls, source: Any) -> "Source":
        """From a path, a file's bytes, or an open binary file, which is read to its end."""
        if isinstance(source, Source):
            return source
        if isinstance(source, str | os.PathLike):
            require_file(path := Path(source))
            return cls(str(path), path)
        name = getattr(source, "name", None)
        name = name if isinstance(name, str) else "the data"
        if isinstance(source, io.TextIOBase):
            raise UsageError(f"{name}: is open as text. Open it with the mode 'rb'.")
        content = bytes(source.read() if hasattr(source, "read") else source)
        if not content:
            raise EverLightError(f"{name}: is empty. If it is an open file, seek to its start.")
        return cls(name, content)

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def open(self) -> BinaryIO:
        content = self.content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    def start(self, count: int) -> bytes:
        with self.open() as handle:
            return handle.read(count)

    @contextmanager
    def on_disk(self, suffix: str = "") -> Iterator[str]:
        """A path for OpenImageIO, whose binding reads nothing from memory."""
        if isinstance(self.content, Path):
            with utf8_path(self.content) as path:
                yield path
            return
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, f"image{suffix}")).write_bytes(self.content)
            yield str(copy)


def is_encoded(source: Any) -> bool:
    """Whether it stands for a file, as opposed to pixels."""
    return isinstance(source, (*ENCODED, Source)) or hasattr(source, "read")


@contextmanager
def utf8_path(path: Path) -> Iterator[str]:
    """The path, or a link to it if its name is not UTF-8, which compiled libraries insist on."""
    if str(path) == printable(str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, printable(f"image{path.suffix}"))).symlink_to(path.absolute())
        yield str(link)


def printable(name: str) -> str:
    """With U+FFFD for the bytes of a file name that are not UTF-8."""
    return os.fsencode(name).decode("utf-8", "replace")
