"""Folders of panoramas, and the manifests that label them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from everlight_jax.errors import EverLightError
from everlight_jax.io.buckets import absolute, as_path, exists, in_bucket, list_objects, local_copy
from everlight_jax.io.files import find_files, output_names
from everlight_jax.io.formats import IMAGE_SUFFIXES
from everlight_jax.io.names import FileNames, folded, typed_parts
from everlight_jax.io.tables import Row, read_table

PANORAMA_SUFFIXES = IMAGE_SUFFIXES
MANIFEST = "manifest.csv"
LABELS = ("split", "location", "environment", "licence", "authors", "source")
COLUMNS = {name: name for name in ("file", *LABELS)}
COLUMNS |= {"filename": "file", "file_name": "file", "license": "licence", "author": "authors"}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ENVIRONMENTS = {
    **dict.fromkeys(("indoors", "inside", "interior"), "indoor"),
    **dict.fromkeys(("outdoors", "outside", "exterior"), "outdoor"),
}
MOST_NAMED = 5


class PanoramaEntry(NamedTuple):
    path: Path
    name: str  # The path below the listed folder, with its suffix if a sibling shares the stem.
    split: str  # "" without a label.
    location: str  # The name, without a label.
    environment: str  # "indoor", "outdoor", or "" without a label.
    licence: str = ""
    authors: str = ""
    source: str = ""


def list_panoramas(folder: str | os.PathLike) -> list[PanoramaEntry]:
    """The panoramas at any depth, in order of their paths.

    Each takes its labels from the nearest `manifest.csv` that names it: in its own folder, or in
    one above, as far as the parent of `folder`. A row that names no file, or several, is an error:
    its panorama might otherwise land in the wrong split.
    """
    folder = as_path(folder)
    files = _files(folder)
    paths = [path for path in files if path.suffix.lower() in PANORAMA_SUFFIXES]
    if not paths:
        raise EverLightError(f"{folder}: holds no panoramas. Add EXR, HDR, JPEG or the like.")
    labels: dict[PurePosixPath, dict[str, str]] = {}
    manifests = [path for path in files if path.name.lower() == MANIFEST]
    for manifest in sorted(manifests, key=lambda path: -len(path.parts)):
        home = manifest.parent
        below = [path.relative_to(home) for path in paths if path.is_relative_to(home)]
        found, unmatched = _match(_rows(folder / manifest), absolute(folder / home), below)
        _refuse(unmatched)
        labels = {home / path: cells for path, cells in found.items()} | labels
    labels = _from_parent(absolute(folder), paths, labels) | labels

    entries, spellings = [], {}
    for path, name in zip(paths, output_names(list(map(Path, paths))), strict=True):
        given = dict.fromkeys(LABELS, "") | labels.get(path, {})
        place, environment = given["location"], given["environment"].lower()
        given["location"] = spellings.setdefault(folded(place), place) if place else name
        given["environment"] = ENVIRONMENTS.get(environment, environment)
        entries.append(PanoramaEntry(folder / path, name, **given))
    return entries


def _files(folder: Path) -> list[PurePosixPath]:
    """Panoramas and tables, relative to the folder."""
    if in_bucket(folder):
        paths = sorted(map(PurePosixPath, list_objects(folder)))
        return [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    found = find_files(folder, (*PANORAMA_SUFFIXES, ".csv"))
    return [PurePosixPath(path.relative_to(folder).as_posix()) for path in found]


def _from_parent(
    folder: Path, paths: list[PurePosixPath], labelled: Mapping[PurePosixPath, object]
) -> dict[PurePosixPath, dict[str, str]]:
    """Labels from the manifest one folder up, which has rows for other folders too."""
    is_bucket = in_bucket(folder) and len(folder.parts) <= 3
    if is_bucket or not exists(folder.parent / MANIFEST):
        return {}
    own = folded(folder.name)

    def may_be_ours(row: Row) -> bool:
        *folders, name = typed_parts(row.cells["file"]) or ("",)
        return own in map(folded, folders) if folders else not exists(folder.parent / name)

    rows = list(filter(may_be_ours, _rows(folder.parent / MANIFEST)))
    found, unmatched = _match(rows, folder.parent, [folder.name / path for path in paths])
    labels = {path.relative_to(folder.name): cells for path, cells in found.items()}
    # A bare name may be a neighbour's file. It matters only if one of ours is left without a row.
    is_complete = all(path in labels or path in labelled for path in paths)
    _refuse(row for row in unmatched if not is_complete or typed_parts(row.cells["file"])[1:])
    return labels


def _rows(manifest: Path) -> list[Row]:
    with local_copy(manifest) as copy:
        rows = read_table(copy, COLUMNS)
    rows = [row._replace(place=row.place.replace(str(copy), str(manifest))) for row in rows]
    if any("split" in row.cells for row in rows):
        return rows
    # The splits may stand under any heading: set, subset, partition, usage.
    columns: dict[str, list[bool]] = {}
    for row in rows:
        for heading, cell in row.unused.items():
            columns.setdefault(heading, []).append(cell.lower() in SPLITS)
    headings = [heading for heading, fits in columns.items() if 2 * sum(fits) >= len(fits)]
    if len(headings) > 1:
        raise EverLightError(
            f"{manifest}: the columns {' and '.join(headings)} each look like the split. "
            "Head the right one 'split'."
        )
    return [
        row._replace(cells=row.cells | {"split": row.unused.get(headings[0], "")})
        if headings
        else row
        for row in rows
    ]


def _match(
    rows: list[Row], home: Path, paths: list[PurePosixPath]
) -> tuple[dict[PurePosixPath, dict[str, str]], list[Row]]:
    """Each named file's labels, and the rows that name none."""
    names = FileNames(PurePosixPath(home.as_posix()), paths)
    labels: dict[PurePosixPath, dict[str, str]] = {}
    unmatched = []
    for row in rows:
        found = [paths[number] for number in names.match(row.cells["file"])]
        if len(found) > 1:
            raise EverLightError(
                f"{row.place}: {row.cells['file']!r} could be {found[0]} or {found[1]}. "
                "Give its whole path below the manifest."
            )
        if not found:
            unmatched.append(row)
            continue
        known = labels.setdefault(found[0], {})
        for key in filter(row.cells.get, LABELS):
            value = row.cells[key].lower() if key == "split" else row.cells[key]
            if known.setdefault(key, value) != value:
                raise EverLightError(
                    f"{row.place}: the {key} of {found[0]} is {value!r} here and {known[key]!r} "
                    "in an earlier row. Keep one."
                )
    return labels, unmatched


def _refuse(unmatched: Iterable[Row]) -> None:
    if rows := list(unmatched):
        first, *others = rows
        named = [f"{row.cells['file']!r} ({row.place.rpartition(', ')[2]})" for row in others]
        more = f" and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
        rest = f", nor do {', '.join(named[:MOST_NAMED])}{more}" if named else ""
        raise EverLightError(
            f"{first.place}: {first.cells['file']!r} names no panorama{rest}. "
            "Correct or delete each such row."
        )
