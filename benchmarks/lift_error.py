"""How much of a panorama's light the lifter restores.

    python benchmarks/lift_error.py PANORAMAS [--weights FILE] [--stops N]

Each HDR panorama is exposed to put its median at middle grey, saved as a JPEG, and read back both
plainly and through the lifter. Prints the irradiance error of each against the original.
"""

import argparse
import tempfile
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from everlight_jax.data.lift import expose, read_lifted
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.srgb import srgb_from_linear
from everlight_jax.io.panoramas import list_panoramas, read_panorama


def measure(path: Path, weights: Path | None, stops: float) -> list[float]:
    panorama = read_panorama(path)
    truth = jax.jit(expose)(panorama.radiance, panorama.valid) * 2**stops
    pixels = np.round(np.asarray(jax.jit(srgb_from_linear)(truth)) * 255).astype(np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        jpeg = Path(folder) / "panorama.jpg"
        Image.fromarray(pixels).save(jpeg, quality=95)
        readings = read_panorama(jpeg), read_lifted(jpeg, weights=weights)
    return [float(jax.jit(irradiance_error)(truth, each.radiance)) for each in readings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--stops", type=float, default=0, help="added to the exposure")
    options = parser.parse_args()
    entries = list_panoramas(options.panoramas)
    errors = np.array([measure(entry.path, options.weights, options.stops) for entry in entries])
    print("group     count  median: plain, lifted  mean: plain, lifted  made worse")
    for group in ("all", "indoor", "outdoor"):
        chosen = errors[[group in ("all", entry.environment) for entry in entries]]
        if len(chosen):
            figures = "".join(f"{x:10.1%}" for x in (*np.median(chosen, 0), *chosen.mean(0)))
            print(f"{group:8}{len(chosen):7}{figures}{np.sum(chosen[:, 1] > chosen[:, 0]):12}")


if __name__ == "__main__":
    main()
