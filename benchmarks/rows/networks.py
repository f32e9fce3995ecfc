"""The reference shape in JAX, and the figures that it shares with the PyTorch side."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from benchmarks.reference import REDUCED, REFERENCE, TINY, Reference
from benchmarks.timing import Figure, Measure, Options, median_seconds
from everlight_jax.cache import compiler_options


def for_training(options: Options) -> Reference:
    if options.tiny:
        return Reference(TINY, 4)
    return Reference(REFERENCE, 32) if options.device == "gpu" else Reference(REDUCED, 4)


def for_forward(options: Options, batch_size: int) -> Reference:
    return Reference(TINY if options.tiny else REFERENCE, batch_size)


def training_figures(
    reference: Reference, options: Options, step: Callable, r1_step: Callable, note: str
) -> list[Figure]:
    """Each step returns its loss, and reading that waits for the device."""
    config, chain = reference.config, 3 if options.device == "gpu" else 1
    plain = median_seconds(step, options.seconds, _require_finite, chain)
    r1 = median_seconds(r1_step, 0, _require_finite)
    rate = config.batch_size / (plain + r1 / config.discriminator.r1_every)
    note = f"step {plain * 1e3:.1f} ms, R1 {r1 * 1e3:.1f} ms, {note}"
    return [Figure(f"Training, {_describe(reference)}", rate, "images/s", note)]


def forward_figures(reference: Reference, seconds: float, note: str = "") -> list[Figure]:
    return [Figure(f"Generator forward, {_describe(reference)}", seconds * 1e3, "ms", note)]


def train(options: Options) -> Measure:
    reference, started = for_training(options), time.perf_counter()
    state = jax.jit(reference.start)(reference.params())
    images = jax.device_put(reference.batch()[:2])
    with ThreadPoolExecutor() as pool:
        steps = (jax.jit(step, donate_argnums=0) for step in (reference.step, reference.r1_step))
        settings = compiler_options(options.device)
        compiling = [pool.submit(step.lower(state, *images).compile, settings) for step in steps]

    def run(number: int) -> Any:
        nonlocal state
        state, loss = compiling[number].result()(state, *images)
        return loss

    jax.block_until_ready([run(0), run(1)])
    note = f"ready in {time.perf_counter() - started:.0f} s"
    return lambda: training_figures(reference, options, lambda: run(0), lambda: run(1), note)


def forward(options: Options, batch_size: int) -> Measure:
    reference = for_forward(options, batch_size)
    arguments = jax.device_put((reference.params()["generator"], reference.batch()))
    generate = jax.jit(reference.generate, compiler_options=compiler_options(options.device))
    generate(*arguments).block_until_ready()
    return lambda: forward_figures(
        reference,
        median_seconds(lambda: generate(*arguments), options.seconds / 2, jax.block_until_ready),
    )


def _require_finite(loss: Any) -> None:
    if not math.isfinite(float(loss)):
        raise FloatingPointError("the loss is not finite")


def _describe(reference: Reference) -> str:
    size, base = reference.shape
    return f"{size}×{size}, channel base {base}, batch {reference.config.batch_size}"
