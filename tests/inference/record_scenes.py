"""Cuts the photos in scenes/ from CC0 validation panoramas, and writes down their true lighting.

python -m tests.inference.record_scenes panoramas/val
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from everlight_jax.evaluation import crops
from everlight_jax.evaluation.main_light import SUNNY, find_main_light, peak_blur
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angles_from_direction
from tests.scenes import floor_light

SCENES = Path(__file__).with_name("scenes")


def record(entry, number):
    source, random = crops.read_source(entry), np.random.default_rng(number)
    light = find_main_light(source, peak_blur())
    azimuth, elevation = map(float, angles_from_direction(light.direction))
    is_sunny = entry.environment == "outdoor" and light.share > SUNNY
    fov, pitch, roll, yaw = random.uniform([35, -20, -6, 0], [85, 10, 6, 360]).round().tolist()
    if is_sunny and elevation < 25:  # A low sun is taken into the picture.
        fov, pitch, yaw = 70.0, 5.0, round(azimuth) + 15.0
    camera = Camera(fov, pitch, roll, 4 / 3, yaw)
    crop = crops.cut_crop(source, crops.Shot(entry.name, entry, OURS, camera, (192, 256)))
    Image.fromarray(crop.image).save(SCENES / f"{entry.name}.jpg", quality=85)
    sun = [round((azimuth - yaw + 180) % 360 - 180, 1), round(elevation, 1)] if is_sunny else None
    light = float(f"{floor_light(crop.align(source)):.3g}")
    return {"camera": [fov, pitch, roll], "place": entry.environment, "sun": sun, "floor": light}


if __name__ == "__main__":
    entries = crops.find_panoramas(sys.argv[1])
    rows = (f'"{each.name}": {json.dumps(record(each, n))}' for n, each in enumerate(entries))
    (SCENES / "truth.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
