"""What seeds, edits and the photo's border do to the shipped pipeline's maps.

    python benchmarks/texture.py PANORAMAS [--weights FILE]

Takes two level 60° crops of each panorama, and prints each figure's median and range.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import jax
import numpy as np

import everlight_jax
from everlight_jax.evaluation.crops import cut_crop, find_panoramas, plan_shots, read_source
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.sphere import angle_between, direction_from_angles, directions
from everlight_jax.lights.edits import Light
from everlight_jax.lights.gaussians import Lights
from everlight_jax.results.result import Result

GRID = np.asarray(directions(512))
SUN_ELEVATION = 35.0
NEAR_DEG = 20


def border_step(result: Result) -> float:
    """The mean step in log radiance across the frame's sides, over that four texels inside."""
    inside = np.asarray(result.camera.project(GRID)[2])
    rows, columns = np.nonzero(inside[:, :-1] != inside[:, 1:])
    inward = np.where(inside[rows, columns], -4, 4)
    logs = np.log(result.envmap + 0.01)

    def step(at: np.ndarray) -> float:
        return float(np.abs(logs[rows, at + 2] - logs[rows, at - 1]).mean())

    return step(columns) / step(columns + inward)


def sky_ratio(result: Result, azimuth: float) -> float:
    """The residual's brightness around a sun's place over that at its mirror image."""
    means = [
        result.residual[np.asarray(angle_between(GRID, centre)) < NEAR_DEG].mean()
        for centre in direction_from_angles(np.array([azimuth, -azimuth]), SUN_ELEVATION)
    ]
    return float(means[0] / means[1])


def measure(result: Result) -> dict[str, float]:
    other = result.with_seed(1)
    figures = {
        "Irradiance change from another seed": jax.jit(irradiance_error)(
            result.envmap, other.envmap
        ),
        "Median texel's change from another seed": np.median(
            np.abs(np.log((result.residual + 0.01) / (other.residual + 0.01)))
        ),
        "Step across the border ÷ step inside the photo": border_step(result),
    }
    suns = [light for light in result.lights.listed() if light.sigma <= 0.02]
    if suns and 60 < abs(azimuth := suns[0].azimuth_deg) < 150:
        moved = Light(-azimuth, SUN_ELEVATION, suns[0].sigma, suns[0].color)
        figures["Sky at the sun ÷ sky opposite: as estimated"] = sky_ratio(result, azimuth)
        figures["The same, with the sun moved to the opposite side"] = sky_ratio(
            result.with_lights(Lights.of([moved])), azimuth
        )
        figures["The same, with no lights"] = sky_ratio(result.with_lights(Lights.of()), azimuth)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--weights", type=Path)
    options = parser.parse_args()
    model, table = everlight_jax.load(options.weights), defaultdict(list)
    for panorama in find_panoramas(options.panoramas):
        source = read_source(panorama)
        for shot in list(plan_shots(panorama, [OURS], seed=0))[:4:3]:
            result = model.estimate(cut_crop(source, shot).image, 60, 0, 0)
            for name, value in measure(result).items():
                table[name].append(float(value))
    print("| | Crops | Median | Least | Most |\n|---|---|---|---|---|")
    for name, values in table.items():
        figures = " | ".join(f"{each:.3f}" for each in np.percentile(values, [50, 0, 100]))
        print(f"| {name} | {len(values)} | {figures} |")


if __name__ == "__main__":
    main()
