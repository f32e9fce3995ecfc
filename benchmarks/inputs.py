"""Photos and panoramas to time on. Only those in files need OpenImageIO."""

import tempfile
from pathlib import Path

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


def photo_folder(options: Options, rows: int, columns: int, count: int) -> Path:
    """0.jpg, 1.jpg and so on."""
    folder = _folder(options)
    for seed in range(count):
        Image.fromarray(photo(rows, columns, seed)).save(folder / f"{seed}.jpg", quality=92)
    return folder


def panorama_folder(options: Options, height: int, count: int) -> Path:
    """Synthetic EXRs, with grain so that they compress no better than photographed ones."""
    from everlight_jax.io.hdr import write_hdr

    folder, drawn = _folder(options), min(height, 128)
    grain = 0.9 + 0.2 * np.random.default_rng(0).random((height, 2 * height, 3), np.float32)
    for seed in range(count):
        envmap = synthetic_panorama(drawn, seed, seed % 2 == 0)
        enlarged = envmap.repeat(height // drawn, axis=0).repeat(height // drawn, axis=1)
        write_hdr(folder / f"{seed}.exr", enlarged * grain)
    return folder


def _folder(options: Options) -> Path:
    return Path(tempfile.mkdtemp(dir=options.scratch))
