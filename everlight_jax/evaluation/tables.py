"""The results as tables of text, for the report and as Markdown."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from everlight_jax.evaluation.baselines import TINTED_MEAN
from everlight_jax.evaluation.protocols import PROTOCOLS, Metric

REALISM_SUMMARY = (
    "FID and KID between tone-mapped maps and the reference panoramas. The network is "
    "torchvision's Inception-v3, not the standard FID network, so neither compares with published "
    "figures. FID is badly biased upwards on fewer than some thousands of images; KID is not."
)
REALISM_METRICS = (Metric("fid", "FID", 1), Metric("kid", "KID × 1000", 1))
INTERVALS = "Brackets hold 95% bootstrap intervals over scenes."


class Cell(NamedTuple):
    value: str
    interval: str = ""


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: dict[str, list[Cell]]


class Section(NamedTuple):
    name: str
    summary: str
    tables: list[Table]


def sections(results: dict[str, Any]) -> Iterator[Section]:
    for name, found in results["protocols"].items():
        protocol = PROTOCOLS[name]
        tables = [_table(label, each, protocol.metrics) for label, each in found["groups"].items()]
        yield Section(name, protocol.summary, tables)
    if "realism" in results:
        groups = results["realism"]["groups"]
        tables = [_table(label, each, REALISM_METRICS) for label, each in groups.items()]
        yield Section("realism", REALISM_SUMMARY, tables)


def markdown(results: dict[str, Any]) -> str:
    blocks = []
    for section in sections(results):
        blocks += [f"## {section.name}", f"{section.summary} {INTERVALS}"]
        for table in section.tables:
            lines = [["Method", *table.headings], ["---"] * (len(table.headings) + 1)]
            lines += [
                [name, *(" ".join(cell).strip() for cell in cells)]
                for name, cells in table.rows.items()
            ]
            # An environment's label comes from the user's manifest.
            title = "".join(
                each if each.isalnum() or each in " ,:" else " " for each in table.title
            )
            blocks += [f"**{title}**", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def _table(label: str, group: dict[str, Any], metrics: tuple[Metric, ...]) -> Table:
    methods, columns, headings = group["methods"], [], []
    for metric in metrics:
        if cells := [found[metric.key] for found in methods.values() if metric.key in found]:
            scenes = cells[0].get("scenes", group["scenes"])
            columns.append(metric)
            subset = f" ({_count(scenes, 'scene')})" if scenes != group["scenes"] else ""
            headings.append(metric.label + subset)
    rows = {}
    for name, found in methods.items():
        rows[name] = [_cell(found.get(each.key), each.digits) for each in columns]
        ratios = [found.get(each.key, {}).get("ratio") for each in columns]
        if any(ratios):
            rows[f"{name} ÷ {TINTED_MEAN}"] = [_cell(each, 2, "×") for each in ratios]
    nouns = {"scenes": "scene", "crops": "crop", "references": "reference panorama"}
    counts = [_count(group[key], noun) for key, noun in nouns.items() if key in group]
    title = f"{label.capitalize()}: {', '.join(counts)}"
    return Table(title, headings, rows)


def _cell(found: dict[str, Any] | None, digits: int, unit: str = "") -> Cell:
    if found is None:
        return Cell("")
    value = f"{found['value']:.{digits}f}{unit}"
    if found.get("low") is None:
        return Cell(value)
    return Cell(value, f"[{found['low']:.{digits}f}, {found['high']:.{digits}f}]")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
