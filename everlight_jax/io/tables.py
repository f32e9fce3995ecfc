"""CSV tables with one row for each file, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from everlight_jax.errors import EverLightError
from everlight_jax.io.files import require_file

TABLE_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"


class Row(NamedTuple):
    place: str  # The table and the line, for messages.
    cells: dict[str, str]  # The known columns that this row fills, by their standard names.
    unused: dict[str, str]  # The other cells that it fills, by their headings.

    @property
    def file(self) -> Path:
        return Path(self.cells["file"].replace("\\", "/"))


def read_table(path: Path, columns: Mapping[str, str]) -> list[Row]:
    """The rows under the first line that has a `file` column.

    `columns` maps each accepted heading to its standard name. Headings match in any case and
    with any punctuation; other columns, empty rows and `#` comments are passed over.
    """
    require_file(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            lines = ((reader.line_num, cells) for cells in reader)  # noqa: B023
            for _, headings in lines:
                names = [columns.get(_plain(heading)) for heading in headings]
                if "file" in names:
                    return _rows(path, names, headings, list(lines))
    except (UnicodeDecodeError, csv.Error) as error:
        raise EverLightError(f"{path}: is not UTF-8 CSV. Save it as 'CSV UTF-8'.") from error
    raise EverLightError(f"{path}: has no column headed 'file'. Add a header row that names it.")


def _rows(
    path: Path, names: list[str | None], headings: list[str], lines: list[tuple[int, list[str]]]
) -> list[Row]:
    for name in filter(None, names):
        if names.count(name) > 1:
            raise EverLightError(f"{path}: two columns give the {name}. Remove one.")
    rows = []
    for number, cells in lines:
        place, cells = f"{path}, line {number}", [cell.strip() for cell in cells]
        if not any(cells) or cells == headings or cells[0].startswith("# "):
            continue
        if any(cells[len(names) :]):
            raise EverLightError(
                f"{place}: has more cells than the header. Put quotes round a cell with a comma."
            )
        filled = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
        if "file" in filled:
            columns = zip(names, headings, cells, strict=False)
            unused = {heading: cell for name, heading, cell in columns if cell and not name}
            rows.append(Row(place, filled, unused))
        elif filled:
            raise EverLightError(f"{place}: names no file. Add one or delete the row.")
    return rows


def _plain(heading: str) -> str:
    """'FOV (deg)' becomes 'fov_deg'."""
    return "_".join(re.findall("[a-z0-9]+", heading.lower()))
