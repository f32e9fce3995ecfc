"""The programs of `everlight train`, on a batch that is already on the device."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from benchmarks.timing import Figure, Measure, Options, median_seconds
from everlight_jax.cache import compiler_options
from everlight_jax.data.batch import Panoramas
from everlight_jax.lights.fit import fit_panorama
from everlight_jax.training.config import load_config
from everlight_jax.training.programs import STEP, Programs
from everlight_jax.training.sharding import Layout
from everlight_jax.training.stages import make_stage
from tests.scenes import synthetic_panorama


def share_of_eight(options: Options, name: str) -> Measure:
    """A `paper` stage at the batch that each of eight devices gets, without their exchange."""
    config = load_config("smoke" if options.tiny else "paper", name)
    size = config.batch_size = max(1, config.batch_size // 8)
    layout = Layout(jax.devices()[:1], size, config.shard_state)
    programs = Programs(make_stage(name, config), config, layout)
    with ThreadPoolExecutor() as pool:
        settings = compiler_options(options.device)
        start = pool.submit(programs.start().compile, settings)
        steps = {n: pool.submit(each.compile, settings) for n, each in programs.steps().items()}
        batch = jax.device_put(_batch(config.panorama_height, size), layout.batch)
    run = start.result()(np.uint32(0))

    def advance(every: int) -> Any:
        nonlocal run
        run, metrics = steps[every].result()(run, programs.frozen, batch)
        return metrics

    jax.block_until_ready([advance(every) for every in steps])

    def measure() -> list[Figure]:
        budget = options.seconds / len(steps)
        times = {
            every: median_seconds(lambda n=every: advance(n), budget, jax.block_until_ready, 4)
            for every in steps
        }
        seconds = sum(time if every == STEP else time / every for every, time in times.items())
        title = f"`paper` {name}, a step at batch {size}"
        note = f"{size / seconds:.0f} images/s" + (", R1 included" if len(steps) > 1 else "")
        return [Figure(title, seconds * 1e3, "ms", note)]

    return measure


def _batch(height: int, size: int) -> Panoramas:
    envmap = synthetic_panorama(height)
    with jax.default_device(jax.devices("cpu")[0]):  # Where the fit compiles soonest.
        fit = jax.device_get(fit_panorama(envmap))
    fields: Any = (
        *(np.log(envmap).astype(np.float16), np.ones(envmap.shape[:2], bool)),
        *(fit.lights, fit.threshold, np.int32(1), np.False_),
    )
    return jax.tree.map(lambda field: np.stack([field] * size), Panoramas(*fields))
