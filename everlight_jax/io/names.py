"""Finding the files that people mean when they type names into a table or a list."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath, PureWindowsPath


def folded(text: str) -> str:
    """Without the differences of case, and of how macOS and other systems store accents."""
    return unicodedata.normalize("NFC", text).casefold()


def typed_parts(name: str) -> tuple[str, ...]:
    """The folders and the file in a path written for any system, with or without quotes."""
    return PurePosixPath(os.path.normpath(name.strip("\"'").replace("\\", "/"))).parts


class FileNames:
    """The files at `paths`, which are relative to `folder`."""

    def __init__(self, folder: PurePosixPath, paths: Sequence[PurePosixPath]) -> None:
        self._folder, self._paths = tuple(map(folded, folder.parts)), paths
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_path: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._parents = [tuple(map(folded, path.parent.parts)) for path in paths]
        for number, path in enumerate(paths):
            for name in {folded(path.name), folded(path.stem)}:
                self._by_name[name].append(number)
                self._by_path[*self._parents[number], name].append(number)

    def match(self, name: str) -> list[int]:
        """The indices of the files that fit best. One means that the name is unambiguous.

        A name may differ in case, lack its suffix or its leading folders, or be the absolute path
        that the file had on another machine.
        """
        typed = typed_parts(name)
        if not typed:
            return []
        parts = tuple(map(folded, typed))
        found = self._by_path.get(parts, [])
        if not found and (typed[0].startswith("/") or PureWindowsPath(typed[0]).drive):
            tails = (parts[start:] for start in range(1, len(parts)))
            found = next(filter(None, map(self._by_path.get, tails)), [])
        if not found:
            found = [
                number
                for number in self._by_name.get(parts[-1], [])
                if (*self._folder, *self._parents[number], "")[-len(parts) : -1] == parts[:-1]
            ]
        exact = [number for number in found if self._paths[number].parts == typed]
        return exact or found
