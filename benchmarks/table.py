"""Files of results as Markdown, with one table for each machine."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

COLUMNS = {
    "jax": "JAX",
    "eager": "PyTorch eager",
    "graph": "CUDA graph",
    "compiled": "`torch.compile`",
}
Record = dict[str, Any]


def read_records(paths: Iterable[Path]) -> list[Record]:
    lines = (line for path in paths for line in path.read_text(encoding="utf-8").splitlines())
    return [json.loads(line) for line in lines if line.strip()]


def failures(records: Iterable[Record]) -> dict[str, str]:
    """The rows whose latest run failed."""
    latest = {record["row"]: record for record in records}
    return {row: record["error"] for row, record in latest.items() if "error" in record}


def markdown(records: list[Record]) -> str:
    """Where a figure was measured more than once, the latest counts."""
    machines = defaultdict(list)
    for record in records:
        if "error" not in record:
            machines[record["hardware"]].append(record)
    parts = [_machine(hardware, measured) for hardware, measured in machines.items()]
    parts += [f"Not measured: `{row}` ({error})." for row, error in failures(records).items()]
    return "\n\n".join(parts)


def _machine(hardware: str, records: list[Record]) -> str:
    versions = dict.fromkeys(" ".join(each) for r in records for each in r["versions"].items())
    figures: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in records:
        for figure in record["figures"]:
            figures[figure["title"]][record["row"].partition("/")[2]] = figure
    compared = {title: sides for title, sides in figures.items() if set(sides) != {"jax"}}
    columns = [side for side in COLUMNS if any(side in sides for sides in compared.values())]
    side_by_side = [
        [title, *(_cell(sides.get(side)) for side in columns), _lead(sides)]
        for title, sides in compared.items()
    ]
    alone = [
        [title, _cell(sides["jax"]), sides["jax"]["note"]]
        for title, sides in figures.items()
        if title not in compared
    ]
    notes = [
        f"- {title}, {COLUMNS[side]}: {figure['note']}."
        for title, sides in compared.items()
        for side, figure in sides.items()
        if figure["note"]
    ]
    parts = [
        f"{hardware}. {', '.join(versions)}.",
        _grid(["", *(COLUMNS[side] for side in columns), "JAX over the best"], side_by_side),
        "\n".join(notes),
        _grid(["", "Measured", "Notes"], alone),
    ]
    return "\n\n".join(filter(None, parts))


def _grid(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(figure: Record | None) -> str:
    if figure is None:
        return ""
    value = figure["value"]
    return f"{value:{',.0f' if value >= 100 else '.3g'}} {figure['unit']}".strip()


def _lead(sides: dict[str, Record]) -> str:
    """How many times as fast JAX is as the fastest form of the baseline."""
    if "jax" not in sides:
        return ""
    power = 1 if sides["jax"]["unit"].endswith("/s") else -1
    speeds = {side: figure["value"] ** power for side, figure in sides.items()}
    return f"{speeds.pop('jax') / max(speeds.values()):.2f}×"
