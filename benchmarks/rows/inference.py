"""The shipped model, from a photo to its lights and its 1024×512 maps."""

import functools
import itertools

import jax
import numpy as np

import everlight_jax
from benchmarks.inputs import photo
from benchmarks.timing import Figure, Measure, Options, median_seconds
from everlight_jax.cache import compiler_options
from everlight_jax.inference import pipeline
from everlight_jax.io.weights import load_weights
from everlight_jax.runtime.options import Options as PhotoOptions
from everlight_jax.runtime.requests import Request
from everlight_jax.runtime.upload import SQUARE

ROWS, COLUMNS = 480, 640


def pure(options: Options, size: int) -> Measure:
    """`pipeline.estimate`, with its inputs and outputs on the device and the camera unknown."""
    size = min(size, 2) if options.tiny else size
    networks, params = pipeline.prepare(load_weights(options.weights))
    requests = [Request.read(photo(ROWS, COLUMNS, n), PhotoOptions()) for n in range(size)]
    each = [request.inputs(request.photo.resized(SQUARE, SQUARE)) for request in requests]
    batch = jax.tree.map(lambda *fields: np.stack(fields).astype(np.float32), *each)
    arguments = jax.device_put((params, batch, np.arange(size, dtype=np.uint32)))
    estimate = jax.jit(
        functools.partial(pipeline.estimate, networks),
        compiler_options=compiler_options(options.device),
    )
    jax.block_until_ready(estimate(*arguments))

    def measure() -> list[Figure]:
        seconds = median_seconds(
            lambda: estimate(*arguments), options.seconds, jax.block_until_ready
        )
        value = (seconds * 1e3, "ms") if size == 1 else (size / seconds, "photos/s")
        return [Figure(f"Photo to lights and maps on the device, batch {size}", *value)]

    return measure


def single(options: Options) -> Measure:
    """NumPy in and out."""
    model, array = everlight_jax.load(options.weights, options.device), photo(ROWS, COLUMNS)
    result, azimuths = model.estimate(array), itertools.cycle(range(-170, 170, 8))

    def edit() -> np.ndarray:
        return result.with_lights(result.lights.turn(next(azimuths))).envmap

    edit()
    model.estimate_lights(array)
    calls = {
        f"`model.estimate`, a {COLUMNS}×{ROWS} array": lambda: model.estimate(array).envmap,
        "`model.estimate_lights`, the same": lambda: model.estimate_lights(array),
        "An edit through Python": edit,
    }
    return lambda: [
        Figure(title, median_seconds(call, options.seconds / 3) * 1e3, "ms")
        for title, call in calls.items()
    ]


def streamed(options: Options) -> Measure:
    """NumPy in, and each map read on the host."""
    model = everlight_jax.load(options.weights, options.device)
    count = 2 if options.tiny else 12 if options.device == "cpu" else 256
    arrays = [photo(ROWS, COLUMNS, n) for n in range(count)]
    title = f"`model.stream`, {count} arrays of {COLUMNS}×{ROWS}"
    calls = {
        f"{title}, maps": lambda: [each.envmap.shape for each in model.stream(arrays)],
        f"{title}, lights alone": lambda: [each.lights for each in model.stream(arrays, True)],
    }
    for call in calls.values():
        call()
    return lambda: [
        Figure(title, count / median_seconds(call, options.seconds / 2), "photos/s")
        for title, call in calls.items()
    ]
