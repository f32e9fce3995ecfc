"""The files that `everlight evaluate` writes."""

import csv
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from everlight_jax.errors import EverLightError
from everlight_jax.evaluation.crops import cut_crop, plan_shots, read_source
from everlight_jax.evaluation.protocols import Protocol
from everlight_jax.evaluation.report import report_html
from everlight_jax.evaluation.run import Evaluation
from everlight_jax.evaluation.tables import markdown
from everlight_jax.io.atomic import atomic_file, atomic_folder
from everlight_jax.io.panorama_folders import PanoramaEntry
from everlight_jax.runtime.threads import read_ahead

RESULTS, SCORES, TABLES, REPORT = "results.json", "per_image.csv", "tables.md", "report.html"
CROP_MANIFEST = "crops.csv"


def require_writable(out: Path) -> None:
    """Finds out before the long run, and not after it."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise EverLightError(
            f"{nearest}: is not a folder that can be written. Choose another --out."
        )


def write_results(evaluation: Evaluation, out: Path) -> None:
    lines = [
        {key: row[key] for key in row if key not in ("scores", "features")}
        | {"method": method}
        | scores
        for row in evaluation.rows
        for method, scores in row["scores"].items()
    ]
    texts = {
        RESULTS: json.dumps(evaluation.results, indent=1, allow_nan=False) + "\n",
        TABLES: markdown(evaluation.results),
        REPORT: report_html(evaluation.results, evaluation.cases),
    }
    with atomic_folder(out, last=RESULTS) as draft:
        _write_table(draft / SCORES, lines)
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8", errors="replace")


def write_crops(
    panoramas: Sequence[PanoramaEntry],
    protocols: Sequence[Protocol],
    seed: int,
    out: Path,
    advance: Callable[[], None] = lambda: None,
) -> int:
    """Writes each crop as a PNG file, then their manifest, and returns how many there are."""

    def write(panorama: PanoramaEntry) -> list[dict[str, Any]]:
        source, records = read_source(panorama), []
        for shot in plan_shots(panorama, protocols, seed):
            crop = cut_crop(source, shot)
            with atomic_file(out / f"{crop.name}.png") as draft:
                Image.fromarray(crop.image).save(draft, compress_level=1)
            # Behind "./", no file's name is a formula to a spreadsheet, and it is still a path.
            records.append({"file": f"./{crop.name}.png"} | crop.record())
        return records

    lines = []
    for _, writing in read_ahead(write, panoramas, 1):
        lines += writing.result()
        advance()
    with atomic_file(out / CROP_MANIFEST) as draft:
        _write_table(draft, lines)
    return len(lines)


def _write_table(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    lines = [{key: _cell(value) for key, value in line.items()} for line in lines]
    with path.open("w", newline="", encoding="utf-8", errors="replace") as handle:
        writer = csv.DictWriter(handle, list({key: None for line in lines for key in line}))
        writer.writeheader()
        writer.writerows(lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    # A spreadsheet would run text that starts like a formula.
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
