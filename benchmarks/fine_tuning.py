"""Whether fine-tuning the predictor on a few unseen panoramas helps there, and what else it costs.

    python benchmarks/fine_tuning.py panoramas/val work/ [--init FILE] [--set KEY=VALUE]...

Every sixth panorama is trained on, by the real command. All are then scored on new views. `work/`
keeps the backbone's features, so a second run is quick.
"""

import argparse
import functools
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from everlight_jax.cli import main as everlight
from everlight_jax.data.dataset import Split, open_splits
from everlight_jax.data.views import PLAIN
from everlight_jax.io.backbones import read_backbone
from everlight_jax.io.weights import load_weights
from everlight_jax.training.base.example_cache import ExampleCache
from everlight_jax.training.base.examples import make_examples
from everlight_jax.training.base.predictor import CachedPredictorStage
from everlight_jax.training.config import load_config

VIEWS, AT_ONCE = 16, 8
SCORES = ("loss", "exposure", "color", "shading", "ambient", "fov", "pitch", "roll")


def build(panoramas: Path, work: Path, first: int) -> None:
    names = sorted(path.name for path in panoramas.glob("*.exr"))
    work.mkdir(parents=True, exist_ok=True)
    (work / "train.txt").write_text("\n".join(names[first::6]))
    options = [f"--out={work}/data", "--height=512", f"--split=train={work}/train.txt"]
    assert everlight(["dataset", "build", str(panoramas), *options]) == 0


def new_views(stage: CachedPredictorStage, splits: list[Split], work: Path) -> list[list[Any]]:
    """For each split, a batch of each panorama, under keys that training does not use."""
    base = stage.stage
    extract = jax.jit(functools.partial(make_examples, base.extractor, PLAIN, AT_ONCE))
    backbone = functools.cache(
        lambda: jax.device_put(base.backbone_params(read_backbone(base.backbone)))
    )
    like = jax.tree.map(lambda x: x.update(shape=(AT_ONCE, *x.shape[1:])), stage.batch_shapes())
    batches = []
    for split in splits:
        cache = ExampleCache(
            work / "views" / split.digest,
            split,
            np.repeat(np.arange(len(split)), VIEWS // AT_ONCE),
            lambda batch, key: extract(backbone(), batch, jax.random.fold_in(key, 2**31)),
            like,
        )
        cache.fill()
        rows = [cache.row(number) for number in range(len(split) * VIEWS)]
        batches.append([cache.batch(rows[n : n + VIEWS]) for n in range(0, len(rows), VIEWS)])
    return batches


def report(label: str, before: np.ndarray, after: np.ndarray) -> None:
    """The arrays are [panorama, score]. The error is that of the mean change over panoramas."""
    print(f"{label}, {len(before)} panoramas")
    errors = (after - before).std(axis=0, ddof=1) / np.sqrt(len(before))
    for name, old, new, error in zip(SCORES, before.mean(0), after.mean(0), errors, strict=True):
        print(f"  {name:<10}{old:.3f} -> {new:.3f} ± {error:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path, help="labelled val in their manifest")
    parser.add_argument("work", type=Path)
    parser.add_argument("--init", default="shipped")
    parser.add_argument("--first", type=int, default=0, help="of the panoramas to train on")
    parser.add_argument("--set", action="append", default=[], dest="settings")
    options = parser.parse_args()
    work = options.work
    if not (work / "data").exists():
        build(options.panoramas, work, options.first)
    shutil.rmtree(work / "predictor", ignore_errors=True)
    command = ["train", "predictor", "--config=base", f"--init={options.init}"]
    command += [f"--set={each}" for each in ("validate_every=0", *options.settings)]
    assert everlight([*command, f"--data={work}/data", f"--workdir={work}"]) == 0

    stage = CachedPredictorStage(load_config("base", "predictor", options.settings))
    validate = jax.jit(lambda ema, batch: stage.validate({"ema": ema}, {}, batch, None)[0])

    def scores(file: Any, batches: list[Any]) -> np.ndarray:
        params = load_weights(None if file == "shipped" else file).require("predictor").params
        rows = [validate(params, batch) for batch in batches]
        return np.array([[row[name] for name in SCORES] for row in rows])

    groups = new_views(stage, [*open_splits(work / "data")], work)
    for label, batches in zip(("Trained on", "Others"), groups, strict=True):
        report(label, scores(options.init, batches), scores(work / "weights.safetensors", batches))


if __name__ == "__main__":
    main()
