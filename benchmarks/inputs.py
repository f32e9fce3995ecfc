"""Photos and panoramas to time on."""

import numpy as np
from PIL import Image

from benchmarks.timing import Options
from tests.scenes import synthetic_panorama


def photo(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    """Eight-bit sRGB with shapes and grain, which takes a JPEG about the bytes of a real photo."""
    random = np.random.default_rng(seed)
    shapes = Image.fromarray(random.integers(0, 240, (18, 24, 3), np.uint8))
    smooth = np.asarray(shapes.resize((columns, rows), Image.Resampling.BILINEAR))
    return smooth + random.integers(0, 16, (rows, columns, 1), np.uint8)


def panoramas(options: Options, height: int, count: int) -> tuple[np.ndarray, str]:
    """Up to `count` different maps and what they are. Real ones are harder to fit."""
    if options.panoramas is None:
        maps = [synthetic_panorama(height, seed, seed % 2 == 0) for seed in range(count)]
        return np.stack(maps), "synthetic"

    from everlight_jax.io.panoramas import list_panoramas, read_panorama

    entries = list_panoramas(options.panoramas)[:count]
    return np.stack([read_panorama(each.path, height).radiance for each in entries]), "real"
