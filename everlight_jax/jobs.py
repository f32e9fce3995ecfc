"""From files, folders and CSV tables to a list of photos, each with its own result's name."""

import dataclasses
import functools
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.files import find_files, output_names
from everlight_jax.io.formats import ORIGINAL_SUFFIXES
from everlight_jax.io.photos import PHOTO_SUFFIXES
from everlight_jax.io.tables import TABLE_SUFFIXES, Row, read_table
from everlight_jax.results.storage import is_result_file
from everlight_jax.runtime.options import ANGLES, Options

COLUMNS = {
    **dict.fromkeys(("file", "filename", "file_name", "path", "photo", "image"), "file"),
    **{
        heading + unit: name
        for name, headings in {
            "fov_deg": ("fov", "hfov", "field_of_view"),
            "pitch_deg": ("pitch",),
            "roll_deg": ("roll",),
        }.items()
        for heading in headings
        for unit in ("", "_deg", "_degrees")
    },
    "seed": "seed",
}
# How spreadsheets, R and databases write a cell that has no value.
UNKNOWN = {"-", "na", "n/a", "#n/a", "nan", "null", "none", "auto"}


class Job(NamedTuple):
    path: Path
    name: str  # Where its result goes, below the output folder.
    options: Options


class Plan(NamedTuple):
    jobs: list[Job]  # In order of name.
    failures: list[EverLightError]  # Inputs and rows that give no job.

    def shard(self, index: int, count: int) -> "Plan":
        """Index `count` is index 0, so that counting from 0 and from 1 both cover every job."""
        return Plan(self.jobs[index % count :: count], self.failures)


def plan_jobs(inputs: Iterable[Path], options: Options, out: Path | None = None) -> Plan:
    """`out` is not searched for photos. A table's cells take precedence over `options`."""
    names_in = functools.cache(_names_in)
    jobs: list[Job] = []
    failures: list[EverLightError] = []

    def add(path: Path, below: Path, chosen: Options) -> None:
        name = names_in(path.parent).get(path.name, path.stem)
        # A file called "...jpg" must not send its result out of the output folder.
        jobs.append(
            Job(path, (below / (name if name.strip(".") else path.name)).as_posix(), chosen)
        )

    for source in inputs:
        try:
            if source.is_dir():
                for path in _photos_under(source, out, names_in):
                    add(path, path.parent.relative_to(source), options)
            elif source.suffix.lower() in TABLE_SUFFIXES:
                for row in _table_rows(source):
                    path = source.parent / row.file
                    try:
                        add(path, _below(path.parent, source.parent), _row_options(row, options))
                    except UsageError as error:
                        failures.append(EverLightError(f"{row.place}: {error}"))
            else:
                add(source, Path(), options)
        except EverLightError as error:
            failures.append(error)
    return _without_collisions(jobs, failures)


def _names_in(folder: Path) -> dict[str, str]:
    """From the folder's photos, and not from the call's, so that a name is the same in each run."""
    try:
        paths = [Path(name) for name in os.listdir(folder)]
    except OSError:
        return {}
    photos = [path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES]
    return {path.name: name for path, name in zip(photos, output_names(photos), strict=True)}


def _photos_under(
    folder: Path, out: Path | None, names_in: Callable[[Path], dict[str, str]]
) -> list[Path]:
    """Raw files are listed, to be refused by name, unless the camera saved a photo beside them."""
    stems_in = functools.cache(lambda parent: {Path(name).stem for name in names_in(parent)})
    paths = [
        path
        for path in find_files(folder, (*PHOTO_SUFFIXES, *ORIGINAL_SUFFIXES), skip=out)
        if not is_result_file(path)
        and not (path.suffix.lower() in ORIGINAL_SUFFIXES and path.stem in stems_in(path.parent))
    ]
    if not paths:
        raise EverLightError(f"{folder}: holds no photos. Give a folder of JPEG, PNG or the like.")
    return paths


def _table_rows(table: Path) -> list[Row]:
    rows = read_table(table, COLUMNS)
    if not rows:
        raise EverLightError(f"{table}: lists no photos. Add a row for each below the header.")
    if unused := sorted({heading for row in rows for heading in row.unused}):
        warnings.warn(
            f"{table}: ignoring the columns {', '.join(map(repr, unused))}. "
            "Those that count are file, fov, pitch, roll and seed.",
            stacklevel=2,
        )
    return rows


def _row_options(row: Row, defaults: Options) -> Options:
    given: dict[str, float | int] = {}
    for name, cell in row.cells.items():
        if name == "file" or cell.lower() in UNKNOWN:
            continue
        # No angle reaches a thousand, so a comma in one can only be the decimal mark.
        text = re.sub(r"\s|°|º|deg(rees)?$", "", cell).replace("−", "-").replace(",", ".")
        if name in ANGLES and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
            given[name] = float(text)
        elif name == "seed" and (digits := re.fullmatch(r"\+?(\d{1,20})(\.0{1,2})?", text)):
            given[name] = int(digits[1])
        else:
            example = "degrees, like -12.5" if name in ANGLES else "digits alone, like 1234"
            raise UsageError(f"{name} is {cell!r}; give {example}, or leave the cell empty")
    return dataclasses.replace(defaults, **given)


def _below(folder: Path, root: Path) -> Path:
    """The way from `root` down to `folder`; nothing for a folder that lies elsewhere."""
    folder, root = _absolute(folder), _absolute(root)
    return folder.relative_to(root) if folder.is_relative_to(root) else Path()


def _without_collisions(jobs: list[Job], failures: list[EverLightError]) -> Plan:
    """Photos that would share a name are named by as much of their paths as differs."""
    groups: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        groups[job.name.casefold()].append(job)
    named: dict[str, Job] = {}
    for job in (job for group in groups.values() for job in _told_apart(group)):
        first = named.setdefault(job.name, job)
        if _absolute(first.path) != _absolute(job.path):
            cause = f"its result would replace that of {first.path}"
        elif first.options != job.options:
            cause = "is listed again with other settings"
        else:
            continue
        failures.append(EverLightError(f"{job.path}: {cause}. Run it with another --out."))
    return Plan([named[name] for name in sorted(named)], failures)


def _told_apart(group: list[Job]) -> Iterator[Job]:
    folders = [_absolute(job.path).parent for job in group]
    if len(set(folders)) == 1:
        yield from group
        return
    for job, way in zip(group, differing_parts(folders), strict=True):
        yield job._replace(name="/".join([*way, Path(job.name).name]))


def differing_parts(folders: Sequence[PurePath]) -> list[list[str]]:
    """Each path from where they part. A Windows drive counts as a folder, so D:\\ is 'D'."""
    ways = [[re.sub(r"\W+", "_", each.drive).strip("_"), *each.parts[1:]] for each in folders]
    shared = len(os.path.commonprefix([list(map(os.path.normcase, way)) for way in ways]))
    return [way[shared:] for way in ways]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
