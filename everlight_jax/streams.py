"""Photos to results, a batch at a time, with reading and computing side by side."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.camera import Camera
from everlight_jax.inference.types import Prediction
from everlight_jax.lights.edits import shortest
from everlight_jax.results.lighting import Lighting, lit
from everlight_jax.results.predicting import settled
from everlight_jax.results.result import Result, make_maps
from everlight_jax.results.state import State
from everlight_jax.runtime.devices import Batching
from everlight_jax.runtime.programs import Programs
from everlight_jax.runtime.requests import Request
from everlight_jax.runtime.threads import in_order, read_ahead, thread_pool
from everlight_jax.runtime.upload import SQUARE, Upload

Item = TypeVar("Item")


def estimate_batch(
    programs: Programs, requests: Sequence[Request], size: int = 1, lights_only: bool = False
) -> list[Any]:
    """A `Result` or a `Lighting` for each of up to `size` photos, from one device.

    They share the first one's guide, if it has one.
    """
    own = requests[0].guide
    for request in requests:
        programs.check(request.options.sun, own)
    uploads = [Upload(request.photo, programs.device) for request in requests]
    squares = [upload.square(SQUARE) for upload in uploads]
    inputs = list(map(Request.inputs, requests, squares))
    bank, finish = own and own.bank, functools.partial(_results, programs, size)
    with thread_pool(1) as pool:
        if not (lights_only or programs.has_made_maps or requests[0].options.width > 2 * SQUARE):
            # The programs that follow the predictor are compiled or loaded while it is.
            blank = programs.blank_prediction(inputs, size, bank)
            pool.submit(finish, requests[:1], uploads[:1], [blank])
        predictions = programs.predict(inputs, size, bank)
    if not lights_only:
        return finish(requests, uploads, predictions)
    harmonics = programs.predicted_harmonics(squares, predictions, size)
    return [
        Lighting(
            lit(prediction.lights),
            Camera(*map(shortest, prediction.camera)),
            request.camera_source(programs.networks.predictor),
            coefficients,
        )
        for request, prediction, coefficients in zip(requests, predictions, harmonics, strict=True)
    ]


def _results(
    programs: Programs,
    size: int,
    requests: Sequence[Request],
    uploads: Sequence[Upload],
    predictions: Sequence[Prediction],
) -> list[Result]:
    results, hashed = [], programs.weights.sha256
    for request, upload, predicted in zip(requests, uploads, predictions, strict=True):
        prediction, guide = settled(programs, predicted, request.options.seed, request.guide)
        view = programs.warp(upload, prediction.camera)
        source = request.camera_source(programs.networks.predictor)
        state = State(request.photo, request.origin, prediction, guide, view, source, hashed)
        results.append(Result(programs, state, request.options, lit(prediction.lights)))
    make_maps(results, size)
    return results


def estimate_stream(
    programs: Sequence[Programs],
    items: Iterable[Item],
    read: Callable[[Item], Request | None],
    batching: Batching,
    lights_only: bool = False,
) -> Iterator[tuple[Item, Any]]:
    """Each item in order, with its estimate, the error of `read`, or None if that gave no request.

    The devices take batches by turns. Every queue is bounded, so memory is flat.
    """
    size, devices = batching

    def run(turn: tuple[Programs, list[tuple[Item, Future]]]) -> list[Any]:
        outcomes = [reading.exception() or reading.result() for _, reading in turn[1]]
        requests = [each for each in outcomes if isinstance(each, Request)]
        made = iter(estimate_batch(turn[0], requests, size, lights_only) if requests else ())
        return [next(made) if isinstance(each, Request) else each for each in outcomes]

    groups = _grouped(read_ahead(read, items, size * devices), size)
    turns = zip(itertools.cycle(programs[:devices]), groups, strict=False)
    # An accelerator works on one batch while the host prepares its next.
    threads = devices * (1 if programs[0].device.platform == "cpu" else 2)
    for (_, group), running in in_order(run, turns, threads - 1, threads):
        yield from zip((item for item, _ in group), running.result(), strict=True)


def as_photo_error(name: object, error: BaseException) -> EverLightError:
    """Whatever a decoder raises for one odd file, the other files should finish."""
    if isinstance(error, EverLightError):
        return error
    return EverLightError(f"{name}: {error!r}. Try a copy saved as JPEG or PNG.")


def _grouped(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    group: list[Item] = []
    try:
        for item in items:
            group.append(item)
            if len(group) == size:
                yield group
                group = []
    except Exception:  # As in `in_order`, what came before a failure is still estimated.
        yield group
        raise
    if group:
        yield group
