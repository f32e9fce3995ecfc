"""What `everlight evaluate` leaves out: steadiness, seeds, borders, repeats, guides and edits.

    python -m benchmarks.texture PANORAMAS [--weights FILE] [--bank FOLDER] [--figure NAME ...]

Estimates level 60° crops through the public API. docs/evaluation.md defines each figure.
"""

import argparse
import dataclasses
import functools
import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

import everlight_jax
from benchmarks import map_measures as measures
from everlight_jax import Model, Result
from everlight_jax.evaluation import crops
from everlight_jax.evaluation.main_light import SUNNY, find_main_light, peak_blur
from everlight_jax.evaluation.protocols import choose_protocols
from everlight_jax.evaluation.realism import inception_features, read_inception
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.io.panorama_folders import PanoramaEntry, list_panoramas
from everlight_jax.io.panoramas import read_panorama

JPEG_QUALITY = 85
CROPPED = 0.02  # Of the width and of the height, half from each side.
# A light is moved to whichever of these azimuths is furthest from it. None is near the photo.
DESTINATIONS = (-100.0, 100.0, 180.0)

Figures = Iterator[tuple[str, float]]
_change = jax.jit(lambda before, after: 100 * irradiance_error(before, after))
_sun_share = jax.jit(lambda envmap: find_main_light(envmap, peak_blur()).share)
_inception = functools.cache(lambda: jax.device_put(read_inception()))


@dataclasses.dataclass
class Case:
    model: Model
    crop: crops.Crop
    truth: np.ndarray
    bank: list[PanoramaEntry]
    is_camera_given: bool

    @functools.cached_property
    def result(self) -> Result:
        return self.estimate(self.crop.image)

    def estimate(self, photo: Any, frame_share: float = 1.0) -> Result:
        half_width = frame_share * math.tan(math.radians(self.crop.shot.camera.fov_deg) / 2)
        camera = (2 * math.degrees(math.atan(half_width)), 0, 0) if self.is_camera_given else ()
        return self.model.estimate(photo, *camera)


def steady(case: Case) -> Figures:
    image, saved = Image.fromarray(case.crop.image), io.BytesIO()
    image.save(saved, "JPEG", quality=JPEG_QUALITY)
    across, down = (max(round(side * CROPPED / 2), 1) for side in image.size)
    cropped = case.crop.image[down:-down, across:-across]
    copies = {
        "a JPEG copy": case.estimate(np.asarray(Image.open(saved))),
        "a 2% crop": case.estimate(cropped, cropped.shape[1] / image.width),
    }
    is_sunny = case.crop.shot.panorama.environment == "outdoor" and _sun_share(case.truth) > SUNNY
    for name, copy in copies.items():
        change = _change(case.result.envmap, copy.envmap)
        yield f"Irradiance change from {name}, %", change
        if is_sunny:
            yield f"Irradiance change from {name}, sunny crops, %", change


def seed(case: Case) -> Figures:
    first, other = case.result, case.result.with_seed(1)
    yield "Irradiance change from another seed, %", _change(first.envmap, other.envmap)
    change = np.abs(measures.stops(first.residual) - measures.stops(other.residual))
    yield "Median texel's change from another seed, stops", np.median(change)


def border(case: Case) -> Figures:
    inside = measures.in_view(case.result.camera, len(case.result.envmap))
    for name, envmap in (("", case.result.envmap), (", true panorama", case.truth)):
        across, within, beyond = measures.border_steps(envmap, inside)
        yield f"Step at the border ÷ steps on both sides{name}", 2 * across / (within + beyond)
        yield f"Steps outside the border ÷ steps inside{name}", beyond / within


def repetition(case: Case) -> Figures:
    yield "Horizon that repeats, %", 100 * measures.repeated_share(case.result.envmap)
    yield "Horizon that repeats, true panorama, %", 100 * measures.repeated_share(case.truth)


def likeness(case: Case) -> Figures:
    def features(envmap: Any) -> np.ndarray:
        found = np.asarray(inception_features(_inception(), envmap[None])[0])
        return found / np.linalg.norm(found)

    maps = {"": case.result.envmap}
    if case.bank:
        stranger = case.bank[crops.seeded(0, "guide", case.crop.name).integers(len(case.bank))]
        maps[", a random panorama"] = read_panorama(stranger.path, crops.MAP_HEIGHT).radiance
        if case.result.guide is not None:
            maps[", with that as the guide"] = case.result.with_guide(stranger.path).envmap
    true = features(case.truth)
    for name, envmap in maps.items():
        yield f"Inception distance to the truth{name}", 1 - true @ features(envmap)


def environment(case: Case) -> Figures:
    true = case.crop.shot.panorama.environment
    if case.result.guide is None or not case.bank or not true:
        return
    labels = {name: each.environment for each in case.bank for name in (each.path.stem, each.name)}
    if not labels.get(case.result.guide):
        raise SystemExit(f"--bank has no indoor or outdoor label for {case.result.guide}.")
    is_right = 100.0 * (labels[case.result.guide] == true)
    yield "Guide is indoor or outdoor like the scene, %", is_right
    yield f"The same, {true} scenes, %", is_right


def edit(case: Case) -> Figures:
    before = case.result
    if not len(before.lights):
        return
    index = int(np.argmax(before.lights.strengths()))
    light = before.lights.listed()[index]
    old, elevation = light.azimuth_deg, light.elevation_deg
    # Beside the photo, the texture is not free to change; near a pole, a turn moves nothing.
    if abs(old) < 50 or abs(elevation) > 65:
        return
    new = max(DESTINATIONS, key=lambda azimuth: abs((azimuth - old + 180) % 360 - 180))
    after = before.with_lights(before.lights.move(index, new))
    (was_old, was_new), (is_old, is_new) = (
        measures.glows(each.residual, [old, new], elevation) for each in (before, after)
    )
    yield "Glow around the main light, stops", was_old
    yield "Glow there once the light has left (a ghost), stops", is_old
    yield "Glow at its new place before it comes, stops", was_new
    yield "Glow at its new place, stops", is_new
    yield "Texture follows the light by, stops", (is_new - was_new + was_old - is_old) / 2


FIGURES: dict[str, Callable[[Case], Figures]] = {
    each.__name__: each for each in (steady, seed, border, repetition, likeness, environment, edit)
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("panoramas", type=Path)
    add("--weights", type=Path)
    add("--bank", type=Path, help="the panoramas that the guides came from, with their manifest")
    add("--figure", action="append", choices=FIGURES, help="repeatable; all by default")
    add("--crops", type=int, default=1, help="of each panorama")
    add("--limit", type=int, help="take only this many panoramas")
    add("--estimate-camera", action="store_true", help="do not tell the model the camera")
    options = parser.parse_args(arguments)
    if not options.bank and "environment" in (options.figure or ()):
        parser.error("the figure 'environment' needs --bank")

    model, table = everlight_jax.load(options.weights), defaultdict(list)
    bank = list_panoramas(options.bank) if options.bank else []
    protocols, chosen = choose_protocols(["ours"], options.crops), options.figure or list(FIGURES)
    for panorama in crops.find_panoramas(options.panoramas)[: options.limit]:
        source = crops.read_source(panorama)
        true_map = crops.resize(source, crops.MAP_HEIGHT)
        for shot in crops.plan_shots(panorama, protocols, seed=0):
            crop = crops.cut_crop(source, shot)
            truth = np.asarray(crop.align(true_map))
            case = Case(model, crop, truth, bank, not options.estimate_camera)
            for group, name in enumerate(dict.fromkeys(chosen)):
                for label, value in FIGURES[name](case):
                    table[group, label].append(float(value))

    print("| | Crops | Median | Mean | Least | Most |\n|---|---|---|---|---|---|")
    for (_, label), values in sorted(table.items(), key=lambda row: row[0][0]):
        figures = (each(values) for each in (np.median, np.mean, np.min, np.max))
        print(f"| {label} | {len(values)} | {' | '.join(f'{each:.3f}' for each in figures)} |")


if __name__ == "__main__":
    main()
