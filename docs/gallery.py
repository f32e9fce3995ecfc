"""Draws the README's sheet of results: the first panoramas of each kind, in alphabetical order.

python -m docs.gallery PANORAMAS docs/gallery.jpg
"""

import sys

import numpy as np
from PIL import Image

import everlight_jax
from everlight_jax.evaluation.crops import cut_crop, find_panoramas, plan_shots, read_source
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.render.tonemap import tone_map

EACH = 3
HEIGHT = 200


def main(panoramas: str, out: str) -> None:
    model, entries, rows = everlight_jax.load(), find_panoramas(panoramas), []
    for environment in ("indoor", "outdoor"):
        for entry in [each for each in entries if each.environment == environment][:EACH]:
            source = read_source(entry)
            crop = cut_crop(source, next(plan_shots(entry, [OURS], seed=0)))
            maps = model.estimate(crop.image).envmap, np.asarray(crop.align(source))
            panels = [
                Image.fromarray(np.asarray(each)) for each in (crop.image, *map(tone_map, maps))
            ]
            sizes = [(each.width * HEIGHT // each.height, HEIGHT) for each in panels]
            resized = [
                np.asarray(each.resize(size)) for each, size in zip(panels, sizes, strict=True)
            ]
            rows.append(np.hstack([np.pad(each, ((2, 2), (2, 2), (0, 0))) for each in resized]))
            print(entry.name)
    Image.fromarray(np.vstack(rows)).save(out, quality=88)


if __name__ == "__main__":
    main(*sys.argv[1:])
