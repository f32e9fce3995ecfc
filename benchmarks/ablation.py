"""The paper's ablation of the light encoder (Table 3), shrunk to minutes of one CPU core.

    python -m benchmarks.ablation DATASET --picture docs/ablation.png

Trains the `paper` generator on the same views with and without Eₗ, by the adversarial loss alone,
and scores both on the validation split under its true lights.
"""

import argparse
import dataclasses
import itertools
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from benchmarks import map_measures as measures
from everlight_jax.data.dataset import Loader, Split, open_splits
from everlight_jax.geometry.sphere import luminance, solid_angles
from everlight_jax.io.colors import quantize
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.generator import generate_texture
from everlight_jax.training.config import load_config
from everlight_jax.training.generator import GeneratorStage, Scenes
from everlight_jax.training.sharding import Layout

SETTINGS = [
    *("batch_size=16", "panorama_height=64", "ema_half_life=2000", "validate_kid=false"),
    *("model.height=16", "model.channels=(16,32,32)", "model.light_channels=(8,16,16)"),
    *("model.code_size=32", "model.light_code_size=32", "model.latent_size=32"),
    *("model.mapper_layers=2", "discriminator.channels=(16,32,32)", "discriminator.r1_weight=0.3"),
    *("learning_rate=0.004", "discriminator.learning_rate=0.004"),
]
# Views are drawn once, since at this size drawing one costs more than learning from it.
TRAINING_BATCHES, VALIDATION_BATCHES = 192, 16
PICTURE_ROWS, ZOOM = 5, 5


def draw_scenes(stage: GeneratorStage, splits: dict[Split, int]) -> list[Scenes]:
    """This many batches of views from each split."""
    config, drawn = stage.config, []
    sharding = Layout(jax.devices()[:1], config.batch_size, False).batch
    draw = jax.jit(lambda batch, n: stage.scenes(batch, jax.random.key(n), config.augment))
    for split, count in splits.items():
        batches = itertools.islice(Loader(split, config, sharding).batches(), count)
        parts = [jax.device_get(draw(batch, number)) for number, batch in enumerate(batches)]
        drawn.append(jax.tree.map(lambda *fields: np.concatenate(fields), *parts))
    return drawn


def train(stage: GeneratorStage, scenes: Scenes, steps: int) -> Any:
    update = jax.jit(lambda state, batch, n: stage.update(state, batch, jax.random.key(n)))
    regularize, random = jax.jit(stage.regularize), np.random.default_rng(0)
    state = jax.jit(stage.init)(jax.random.key(0))
    for step in range(steps):
        batch = _take(scenes, random.integers(len(scenes.view), size=stage.config.batch_size))
        state, _ = update(state, batch, step)
        if step % stage.config.discriminator.r1_every == 0:
            state, _ = regularize(state, batch)
    return state["ema"]


def textures(stage: GeneratorStage, params: Any, *variants: Scenes) -> list[np.ndarray]:
    """Each variant gets the same seeds."""
    keys = jax.random.split(jax.random.key(0), len(variants[0].view))
    draw = jax.jit(jax.vmap(lambda *each: generate_texture(stage.model, params, *each)))
    return [np.asarray(draw(scenes.view, scenes.lights, keys)) for scenes in variants]


def scores(scenes: Scenes, before: np.ndarray, after: np.ndarray) -> str:
    """Means over the views, in stops, with their standard errors."""
    table = []
    for index in range(len(before)):
        scene = _take(scenes, index)
        light = scene.lights.listed()[0]
        places = [light.azimuth_deg, -light.azimuth_deg], light.elevation_deg
        true, was, moved = (
            measures.glows(each, *places) for each in (scene.residual, before[index], after[index])
        )
        weight = (1 - scene.coverage) * scene.valid * solid_angles(len(scene.view))
        made, real = (luminance(each) + 0.01 for each in (before[index], scene.residual))
        error = np.average(np.abs(np.log2(made / real)), weights=weight[..., 0])
        table.append([true[0], was[0], (moved[1] - was[1] + was[0] - moved[0]) / 2, error])
    names = "true glow", "glow", "follows by", "error"
    errors = np.std(table, axis=0, ddof=1) / np.sqrt(len(table))
    cells = zip(names, np.mean(table, axis=0), errors, strict=True)
    return ", ".join(f"{name} {mean:.2f} ± {error:.2f}" for name, mean, error in cells)


def save_picture(path: Path, columns: dict[str, tuple[np.ndarray, Lights]]) -> None:
    """The first few residuals of each column, with a ring around each one's main light."""
    height = ZOOM * next(iter(columns.values()))[0].shape[1]
    across, down, heading = 2 * height + 4, height + 4, 16
    picture = Image.new("RGB", (across * len(columns), heading + down * PICTURE_ROWS), "white")
    pen = ImageDraw.Draw(picture)
    for column, (name, (residuals, lights)) in enumerate(columns.items()):
        pen.text((column * across, 2), name, "black")
        for row in range(PICTURE_ROWS):
            left, top = column * across, heading + row * down
            pixels = quantize(np.tanh(residuals[row])).repeat(ZOOM, 0).repeat(ZOOM, 1)
            picture.paste(Image.fromarray(pixels), (left, top))
            light = _take(lights, row).listed()[0]
            x, y = (
                height * (light.azimuth_deg + 180) / 180,
                height * (90 - light.elevation_deg) / 180,
            )
            pen.circle((left + x, top + y), 6, outline="red", width=2)
    picture.save(path, optimize=True)


def report(scenes: Scenes, made: dict[str, list[np.ndarray]], picture: Path | None) -> None:
    columns = {"True residual": (scenes.residual, scenes.lights)}
    for name, (before, after) in made.items():
        print(f"{name}: {scores(scenes, before, after)}")
        columns[name] = before, scenes.lights
        columns[f"{name}, lights mirrored"] = after, mirrored(scenes).lights
    if picture:
        save_picture(picture, columns)


def lit_from_a_side(scenes: Scenes) -> Scenes:
    """The views whose main light goes far when it is mirrored."""
    rightwards = np.abs(scenes.lights.direction[:, 0, 0])
    return _take(scenes, (rightwards > 0.6) & scenes.lights.color[:, 0].any(axis=-1))


def mirrored(scenes: Scenes) -> Scenes:
    """The same photos, with their lights' left and right exchanged."""
    direction = scenes.lights.direction * np.float32([-1, 1, 1])
    return scenes._replace(lights=dataclasses.replace(scenes.lights, direction=direction))


def _take(batch: Any, index: Any) -> Any:
    return jax.tree.map(lambda field: field[index], batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    stages = {
        name: GeneratorStage(load_config(name, "generator", SETTINGS))
        for name in ("paper", "ablation")
    }
    training, validation = open_splits(options.dataset)
    if validation is None:
        parser.error(f"{options.dataset} has no split named val")
    counts = {training: TRAINING_BATCHES, validation: VALIDATION_BATCHES}
    training, held_out = draw_scenes(stages["paper"], counts)
    held_out = lit_from_a_side(held_out)
    print(f"{len(training.view)} training views, {len(held_out.view)} to score", flush=True)
    made = {
        name: textures(stage, train(stage, training, options.steps), held_out, mirrored(held_out))
        for name, stage in stages.items()
    }
    report(held_out, made, options.picture)


if __name__ == "__main__":
    main()
