"""The gaussian fit, from maps on the device to lights on the device."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from benchmarks.inputs import panoramas
from benchmarks.timing import Figure, Measure, Options, median_seconds
from everlight_jax.cache import compiler_options
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.sphere import luminance
from everlight_jax.lights.components import sphere_percentile
from everlight_jax.lights.fit import DEFAULT, fit_panorama
from everlight_jax.lights.gaussians import Lights, render_lights

HEIGHT, COUNT, GPU_BATCH = 256, 8, 256


def batched(options: Options) -> Measure:
    """A CPU gains nothing from a batch, so it takes the panoramas in turn."""
    maps, kind = panoramas(options, HEIGHT, COUNT)
    size = GPU_BATCH if options.device == "gpu" else 1
    count = max(size, len(maps))
    batches = jax.device_put(np.split(np.resize(maps, (count, *maps.shape[1:])), count // size))
    fit = jax.jit(
        jax.vmap(fit_panorama) if size > 1 else lambda one: fit_panorama(one[0]),
        compiler_options=compiler_options(options.device),
    )

    def run() -> list[Any]:
        return jax.block_until_ready([fit(batch) for batch in batches])

    lights: Any = [each.lights for each in jax.device_get(run())]
    if size > 1:
        lights = [jax.tree.map(lambda x, i=i: x[i], lights[0]) for i in range(len(maps))]
    note = f"batch {size}, {_error(maps, lights)}"
    return lambda: _figures(kind, count / median_seconds(run, options.seconds), note)


def baseline(options: Options, mode: str) -> Measure:
    import torch

    from benchmarks.pytorch.fitter import Fitter

    maps, kind = panoramas(options, HEIGHT, COUNT)
    device = "cuda" if options.device == "gpu" else "cpu"
    fit, tensors = (
        Fitter(HEIGHT, DEFAULT, device, mode == "compiled"),
        torch.tensor(maps).to(device),
    )
    note = f"one at a time, {_error(maps, [in_slots(fit(each)) for each in tensors])}"

    def run() -> None:
        [fit(each) for each in tensors][-1].sigma.cpu()

    return lambda: _figures(kind, len(maps) / median_seconds(run, options.seconds), note)


def in_slots(lights: Any) -> Lights:
    """The baseline's lights as ours, which have a fixed number of slots."""
    spare = DEFAULT.max_lights - len(lights.sigma)
    direction, sigma, color = (x.cpu().numpy() for x in (*lights[:2], lights.color))
    fields: Any = (
        np.pad(direction, ((0, spare), (0, 0)), "edge"),
        np.pad(sigma, (0, spare), "edge"),
        np.pad(color, ((0, spare), (0, 0))),
    )
    return Lights(*fields)


def _figures(kind: str, rate: float, note: str) -> list[Figure]:
    return [Figure(f"Gaussian fit, {kind} {2 * HEIGHT}×{HEIGHT} panoramas", rate, "fits/s", note)]


def _error(maps: np.ndarray, lights: Sequence[Lights]) -> str:
    """Of residual plus lights, by the same code for both sides."""

    @jax.jit
    def error(envmap: Any, lights: Lights) -> Any:
        residual = envmap.clip(0, sphere_percentile(luminance(envmap), DEFAULT.percentile))
        return irradiance_error(envmap, residual + render_lights(lights, HEIGHT))

    errors = [error(*each) for each in zip(maps, lights, strict=True)]
    return f"mean irradiance error {np.mean(errors):.3%}"
