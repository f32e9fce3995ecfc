"""Draws the README's composites: a photo, its estimate, the export, and Blender's render of it.

python -m docs.composite PANORAMAS docs/composite.jpg

The photos are 8-bit crops of CC0 panoramas from Poly Haven that the model was not trained on. It
is told their camera, and no light is edited. `blender` must be on the path.
"""

import dataclasses
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import everlight_jax
from everlight_jax.evaluation.crops import Shot, cut_crop, find_panoramas, read_source
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.export import export
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.ground import Placement

# Each panorama's heading in degrees, and the level that its crop's median is exposed to.
VIEWS = {"rooitou_park": (-60, 0.2), "hayloft": (-70, 0.2), "blaubeuren_night": (-20, 0.18)}
SIZE, FOV_DEG, PITCH_DEG = (360, 432), 70.0, -9.0
PLACEMENT = Placement(0.5, 0.84, size=0.1)


def render(result: everlight_jax.Result) -> np.ndarray:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export(result.with_placement(PLACEMENT), "blender", folder)
        command = "blender", "--background", "--python", folder / "scene.py", "-f", "1"
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return np.asarray(Image.open(folder / "render/composite_0001.png"))


def main(panoramas: str, out: str) -> None:
    model, results = everlight_jax.load(), []
    entries = {entry.path.stem: entry for entry in find_panoramas(panoramas, "val")}
    for name, (yaw, level) in VIEWS.items():
        camera = Camera(FOV_DEG, PITCH_DEG, 0.0, SIZE[1] / SIZE[0], yaw)
        shot = Shot(name, entries[name], dataclasses.replace(OURS, level=level), camera, SIZE)
        photo = cut_crop(read_source(entries[name]), shot).image
        results.append(model.estimate(photo, fov_deg=FOV_DEG, pitch_deg=PITCH_DEG, roll_deg=0))
        print(name, *results[-1].lights.listed(), sep="\n  ")
    with ThreadPoolExecutor() as pool:
        gap = (0, 0), (0, 6), (0, 0)
        panels = [np.pad(each, gap, constant_values=255) for each in pool.map(render, results)]
    Image.fromarray(np.hstack(panels)[:, :-6]).save(out, quality=92, subsampling=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
