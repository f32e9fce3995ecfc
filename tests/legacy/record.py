"""Writes release-0.2.0.tar.xz. Run it with release 0.2.0 installed, from that release's root.

The archive holds `base` shrunk and with random parameters, a photo, and the result of both.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import everlight_jax
from everlight_jax.configs import base
from everlight_jax.io.weights import save_weights
from tests.conftest import random_stage

config = base.get_config()
config.predictor.model.update(height=32, map_height=16, channels=(4, 4, 4), token_width=32)
config.predictor.model.update(token_blocks=1, backbone_layers=(4,))
config.meter.model.update(class_layers=(6,), patch_layers=(8,), components=4, width=4)
config.generator.model.update(height=32, channels=(4, 4, 4), light_channels=(4, 4, 4))
config.generator.model.update(code_size=8, light_code_size=4, latent_size=8, scene_size=2)
stages = {name: random_stage(name, config[name]) for name in ("predictor", "meter", "generator")}
stages["meter"].params["detector"]["whitening"] = 1.2 * np.eye(384, dtype=np.float32)
stages["meter"].params["presence"]["bias"] += 2  # A sun.


def coarsen(tree):
    """Few distinct values, so that the archive is small."""
    for name, value in tree.items():
        if isinstance(value, dict):
            coarsen(value)
        elif value.size > 500:
            tree[name] = (np.round(value / value.std()) * value.std()).astype(np.float32)


for stage in stages.values():
    coarsen(stage.params)
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    save_weights(folder / "weights.safetensors", stages)
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:24], pixels[24:], pixels[16:40, 40:48] = (120, 160, 220), (110, 90, 60), (200, 40, 30)
    Image.fromarray(pixels).save(folder / "photo.png")
    model = everlight_jax.load(folder / "weights.safetensors")
    model.estimate(folder / "photo.png", fov_deg=30, seed=3, width=64).save(folder / "result")
    with tarfile.open(Path(__file__).with_name("release-0.2.0.tar.xz"), "w:xz") as archive:
        for path in sorted(folder.rglob("*.*")):
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(entry, file)
