"""Running methods over a set of panoramas.

    panoramas = find_panoramas("panoramas/val")
    found = evaluate(panoramas, {"mine": lambda crop: my_map(crop.photo, crop.camera)})
    print(markdown(found.results))

Panoramas are scored a few at a time and their maps are dropped, so memory holds only numbers.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

import jax
from jaxtyping import ArrayLike

from everlight_jax.errors import UsageError
from everlight_jax.evaluation import gallery
from everlight_jax.evaluation.baselines import BASELINES, baseline_estimates, refit
from everlight_jax.evaluation.crops import (
    MAP_HEIGHT,
    Crop,
    cut_crop,
    plan_shots,
    read_source,
    resize,
)
from everlight_jax.evaluation.protocols import PROTOCOLS, Protocol
from everlight_jax.evaluation.realism import Realism
from everlight_jax.evaluation.scoring import Estimate, prepare_scenes, score_crop
from everlight_jax.evaluation.summary import RESAMPLES, Row, split_groups, summarize
from everlight_jax.io.panorama_folders import PanoramaEntry
from everlight_jax.runtime.threads import read_ahead

FORMAT_VERSION = 1

# Gives a crop's map, perhaps with an estimate of the camera. Several threads call it at once.
Method = Callable[[Crop], Estimate | ArrayLike]


class Evaluation(NamedTuple):
    results: dict[str, Any]  # As in results.json.
    rows: list[Row]
    cases: dict[str, list[gallery.Case]]  # By protocol, worst first.


def evaluate(
    panoramas: Sequence[PanoramaEntry],
    methods: Mapping[str, Method],
    protocols: Sequence[Protocol] = tuple(PROTOCOLS.values()),
    seed: int = 0,
    realism: Realism | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Scores `methods` and the baselines. `realism` judges the first protocol's maps."""
    check_method_names(methods)
    prepare_scenes([protocol.scene for protocol in protocols])
    rows: list[Row] = []
    cases: dict[str, list[gallery.Case]] = {protocol.name: [] for protocol in protocols}

    def score(panorama: PanoramaEntry) -> tuple[list[Row], dict[str, gallery.Case]]:
        return _score_panorama(panorama, methods, protocols, seed, realism)

    for _, scoring in read_ahead(score, panoramas, 1):
        new_rows, new_cases = scoring.result()
        rows += new_rows
        for name, case in new_cases.items():
            cases[name] = gallery.worst_cases([*cases[name], case])
        advance()

    results = {
        "version": FORMAT_VERSION,
        "seed": seed,
        "resamples": RESAMPLES,
        "versions": {name: metadata.version(name) for name in ("everlight-jax", "jax", "numpy")},
        "device": jax.devices()[0].device_kind,
        "protocols": {each.name: _protocol_results(each, rows, seed) for each in protocols},
    }
    if realism:
        results["realism"] = realism.summarize([row for row in rows if "features" in row], seed)
    return Evaluation(results, rows, cases)


def check_method_names(names: Iterable[str]) -> None:
    """Names go into tables, pages and spreadsheets, so they are kept plain."""
    taken = {gallery.TRUTH, *BASELINES}
    for name in names:
        if not re.fullmatch(r"[^\W_][\w .+'-]{0,59}", name):
            raise UsageError(
                f"'{name}' cannot name a method. Use letters, digits, spaces and ._+-."
            )
        if name in taken:
            raise UsageError(f"Two methods are named '{name}'. Rename one.")
        taken.add(name)


def _score_panorama(
    panorama: PanoramaEntry,
    methods: Mapping[str, Method],
    protocols: Sequence[Protocol],
    seed: int,
    realism: Realism | None,
) -> tuple[list[Row], dict[str, gallery.Case]]:
    source = read_source(panorama)
    true_map = resize(source, MAP_HEIGHT)
    refitted = refit(true_map)
    rows, worst = [], {}
    for shot in plan_shots(panorama, protocols, seed):
        crop = cut_crop(source, shot)
        truth = crop.align(true_map)
        estimates = {name: _as_estimate(method(crop)) for name, method in methods.items()}
        estimates |= baseline_estimates(crop, refitted)
        scored = score_crop(crop, truth, estimates)
        maps = {name: estimate.envmap for name, estimate in estimates.items()}
        rows.append(crop.record() | {"scores": scored.scores})
        if realism and shot.protocol is protocols[0]:
            rows[-1]["features"] = {name: realism.features(each) for name, each in maps.items()}

        # The report shows the methods under test, or the baselines if there is none.
        shown = {name: maps[name] for name in methods or BASELINES}
        error = scored.scores[next(iter(shown))][shot.protocol.metrics[0].key]
        if shot.protocol.name not in worst or error > worst[shot.protocol.name][0]:
            worst[shot.protocol.name] = error, crop, {gallery.TRUTH: truth, **shown}, scored
    return rows, {name: gallery.draw_case(*case) for name, case in worst.items()}


def _as_estimate(found: Estimate | ArrayLike) -> Estimate:
    return found if isinstance(found, Estimate) else Estimate(found)


def _protocol_results(protocol: Protocol, rows: Sequence[Row], seed: int) -> dict[str, Any]:
    rows = [row for row in rows if row["protocol"] == protocol.name]
    settings = dataclasses.asdict(protocol) | {
        "metrics": {metric.key: metric.statistic for metric in protocol.metrics},
        "renders": "linear",
    }
    return {
        "settings": settings,
        "groups": {
            name: summarize(each, protocol, seed) for name, each in split_groups(rows).items()
        },
        "crops": [
            {key: row[key] for key in row if key not in ("scores", "features")} for row in rows
        ],
    }
