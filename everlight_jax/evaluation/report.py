"""`report.html`: the tables, then the cases, in one file with no script and no outside link."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from importlib import resources
from typing import Any

from everlight_jax.evaluation.baselines import BASELINES
from everlight_jax.evaluation.gallery import Case
from everlight_jax.evaluation.protocols import PROTOCOLS, Protocol
from everlight_jax.evaluation.tables import INTERVALS, Section, Table, sections


def report_html(results: dict[str, Any], cases: Mapping[str, Sequence[Case]]) -> str:
    style = resources.files("everlight_jax.evaluation").joinpath("report.css").read_text("utf-8")
    found = list(sections(results))
    links = [f'<a href="#{each.name}">{each.name}</a>' for each in found]
    links += [f'<a href="#{name}-cases">{name}: cases</a>' for name in cases]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Lighting evaluation</title><style>{style}</style></head><body>",
            f"<h1>Lighting evaluation</h1><p>{escape(_provenance(results))} {INTERVALS}</p>",
            f"<nav>{''.join(links)}</nav>",
            *map(_section, found),
            *(_gallery(PROTOCOLS[name], each) for name, each in cases.items()),
            "</body></html>\n",
        ]
    )


def _provenance(results: dict[str, Any]) -> str:
    facts = [f"Seed {results['seed']}", *(" ".join(each) for each in results["versions"].items())]
    for name, method in results.get("methods", {}).items():
        if "weights_sha256" in method:
            facts.append(f"{name} has weights {method['weights_sha256'][:12]}")
    return "; ".join(facts) + "."


def _section(section: Section) -> str:
    heading = f'<h2 id="{section.name}">{section.name}</h2><p>{escape(section.summary)}</p>'
    return heading + "".join(map(_table, section.tables))


def _table(table: Table) -> str:
    headings = "".join(f"<th>{escape(each)}</th>" for each in ["Method", *table.headings])
    rows = [
        f'<tr class="{"baseline" if name in BASELINES else "method"}"><th>{escape(name)}</th>'
        + "".join(f"<td>{cell.value} <small>{cell.interval}</small></td>" for cell in cells)
        + "</tr>"
        for name, cells in table.rows.items()
    ]
    return (
        f'<div class="scroll"><table><caption>{escape(table.title)}</caption>'
        f"<thead><tr>{headings}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _gallery(protocol: Protocol, cases: Sequence[Case]) -> str:
    ranking = protocol.metrics[0]
    parts = [
        f'<h2 id="{protocol.name}-cases">{protocol.name}: cases</h2>',
        f"<p>The worst crop of each of {len(cases)} panoramas by the first method's "
        f"“{ranking.label}”, worst first. A row's maps share one exposure, as do its renders.</p>",
    ]
    for case in cases:
        figures = [_figure("photo", case.photo)]
        for name, pictures in case.pictures.items():
            score = case.scores.get(name, {}).get(ranking.key)
            figures.append(_figure(name if score is None else f"{name}: {score:.3f}", *pictures))
        title = f"{escape(case.record['crop'])} <small>{escape(case.record['environment'])}</small>"
        parts.append(f'<h3>{title}</h3><div class="case">{"".join(figures)}</div>')
    return "\n".join(parts)


def _figure(caption: str, *jpegs: bytes) -> str:
    sources = ("data:image/jpeg;base64," + base64.b64encode(each).decode() for each in jpegs)
    images = "".join(f'<img alt="{escape(caption)}" src="{source}">' for source in sources)
    return f"<figure>{images}<figcaption>{escape(caption)}</figcaption></figure>"
