"""The reference shape in PyTorch."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.pytorch.networks import Networks, load
from benchmarks.pytorch.operators import FOR_COMPILER, Filter, fastest_filter, for_eager
from benchmarks.pytorch.training import Trainer
from benchmarks.reference import Batch, Reference
from benchmarks.rows.networks import for_forward, for_training, forward_figures, training_figures
from benchmarks.timing import Figure, Measure, Options, median_seconds


def tensors(batch: Batch, device: str) -> list[Tensor]:
    moved = (torch.tensor(each, device=device) for each in batch)
    return [each.permute(0, 3, 1, 2) if each.ndim == 4 else each for each in moved]


def train(options: Options, mode: str) -> Measure:
    reference, started = for_training(options), time.perf_counter()
    device, dtype, form = _set_up(options, reference)
    params = load(reference.params(), device)
    trainer = Trainer(params, reference.config, dtype, form, compiled=mode == "compiled")
    images = tensors(reference.batch(), device)[:2]
    steps = (lambda: trainer.step(*images)), (lambda: trainer.r1_step(*images))
    for step in steps:
        step().item()
    note = f"ready in {time.perf_counter() - started:.0f} s, {form.__name__}"
    # Other rows wait on the same card. The first round pays for this, and the median does not.
    torch.cuda.empty_cache()

    def measure() -> list[Figure]:
        figures = training_figures(reference, options, *steps, note)
        torch.cuda.empty_cache()
        return figures

    return measure


def forward(options: Options, batch_size: int, mode: str) -> Measure:
    """On a GPU the compiled pass is also replayed as a CUDA graph."""
    reference = for_forward(options, batch_size)
    device, dtype, form = _set_up(options, reference)
    arguments = load(reference.params()["generator"], device), *tensors(reference.batch(), device)
    generate = Networks(for_eager(form), dtype).generate
    if mode == "compiled":
        generate = torch.compile(Networks(FOR_COMPILER, dtype).generate, fullgraph=True)

    @torch.no_grad()
    def run() -> Any:
        return generate(*arguments)

    def wait(_: Any) -> None:
        if device == "cuda":
            torch.cuda.synchronize()

    wait(run())
    call = _as_graph(run) if mode != "eager" and device == "cuda" else run
    torch.cuda.empty_cache()
    note = "" if mode == "compiled" else form.__name__
    return lambda: forward_figures(reference, median_seconds(call, options.seconds / 2, wait), note)


def _set_up(options: Options, reference: Reference) -> tuple[str, torch.dtype, Filter]:
    """The device, with the activations and the TF32 products that JAX uses on it."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if options.device == "gpu" else "highest")
    device, dtype = ("cuda", torch.bfloat16) if options.device == "gpu" else ("cpu", torch.float32)
    size, channels = reference.shape.size, reference.shape.channels[0]
    finest = torch.zeros(
        reference.config.batch_size, size, size, channels, dtype=dtype, device=device
    )
    return device, dtype, fastest_filter(finest.permute(0, 3, 1, 2))


def _as_graph(run: Callable[[], Any]) -> Callable[[], None]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        run()
    # The graph holds only addresses, so `run` must live on, and its tensors with it.
    return lambda _keep=run: graph.replay()
