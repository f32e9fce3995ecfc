"""Finding the picture inside letterbox bars, a frame or a screenshot.

A wall can be as plain as a border. What tells them apart is the border's edge: a step from one
exact level, along a whole row or column of pixels, with its like on the opposite side.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from everlight_jax.io.colors import quantize

# In 8-bit levels of luma, which JPEG keeps at full resolution.
NOISE, BLACK, WHITE = 3, 17, 250  # Video's black is 16.
# JPEG's ripples reach this many pixels from an edge.
RINGING = 8
SAMPLES = 256  # Along each line.
MIN_SIDE, MIN_AREA = 32, 0.12  # A phone's screenshot of a wide film has 19%.
MAX_LONE_BAR = 0.25


class _Span(NamedTuple):
    """The picture's lines along one axis, and whether a border's edge was seen at each end."""

    start: int
    stop: int
    edges: tuple[bool, bool]


def without_borders(values: np.ndarray) -> np.ndarray:
    """A view of the picture alone, or `values` itself. Alpha already says what is unobserved."""
    if values.shape[2] == 4:
        return values
    smallest = MIN_AREA * values.size
    for _ in range(3):  # A letterboxed still, framed, in a screenshot.
        inner = _peeled(values)
        if inner is None or inner.size < smallest:
            break
        values = inner
    return values


def _peeled(values: np.ndarray) -> np.ndarray | None:
    if min(values.shape[:2]) < MIN_SIDE:
        return None
    rim = values[0], values[-1], values[:, 0], values[:, -1]
    levels = [_plain_level(_luma(line[None, _sampled(0, len(line))])) for line in rim]
    if levels == [None] * 4:
        return None
    # A screenshot's outermost lines may be a toolbar's, and not those of the backdrop.
    overview = _luma(values[_sampled(0, len(values), 64), _sampled(0, values.shape[1], 64)])
    levels.append(int(np.bincount(overview.ravel()).argmax()))
    for level in dict.fromkeys(levels):
        # Whatever is above white in a plate only looks plain.
        if level is None or (values.dtype.kind == "f" and values.max() > 1.05 and level > BLACK):
            continue
        if (inner := _inside(values, level)) is not None:
            return inner
    return None


def _inside(values: np.ndarray, level: int) -> np.ndarray | None:
    height, width, _ = values.shape
    down = _span(values[:, _sampled(0, width)], level)
    across = _span(values[_sampled(down.start, down.stop)].swapaxes(0, 1), level)
    if any(across.edges):
        down = _span(values[:, _sampled(across.start, across.stop)], level)
    seen = sum(down.edges) + sum(across.edges)
    # Blown-out sky over a level horizon looks like a lone white bar at the top.
    may_be_alone = level <= BLACK or (level >= WHITE and down.edges[1])
    if seen < (1 if may_be_alone else 2):
        return None
    rows, columns = _cut(down, height, seen, may_be_alone), _cut(across, width, seen, may_be_alone)
    inner = values[rows, columns]
    if inner.shape == values.shape or min(inner.shape[:2]) < MIN_SIDE:
        return None
    sample = _sampled(0, height), _sampled(0, width)
    luma, is_inner = _luma(values[sample]), np.zeros((height, width), bool)
    is_inner[rows, columns] = True
    picture, surround = luma[is_inner[sample]], luma[~is_inner[sample]]
    # A real wall has grain, unless it is clipped. And a plain panel on it is no picture.
    tolerance = NOISE if level <= BLACK or level >= WHITE else 0
    is_plain = surround.size and np.mean(np.abs(surround - level) <= tolerance) > 0.5
    return inner if is_plain and len(np.unique(picture)) > 24 else None


def _cut(span: _Span, size: int, seen: int, may_be_alone: bool) -> slice:
    before, after = span.start, size - span.stop
    if not any(span.edges) or all(span.edges):
        return slice(span.start, span.stop) if all(span.edges) else slice(None)
    bar, blank = (before, after) if span.edges[0] else (after, before)
    if seen < 3 and not (may_be_alone and bar <= MAX_LONE_BAR * size):
        return slice(None)
    # Where the picture is as dark as its bar, the edge lies as the opposite one does.
    opposite = bar if blank >= max(bar - RINGING, 1) else 0
    return slice(bar, size - opposite) if span.edges[0] else slice(opposite, size - bar)


def _span(lines: np.ndarray, level: int) -> _Span:
    """The run of lines with the most detail. A caption or toolbar is a run of its own."""
    luma = _luma(lines)
    distance = np.abs(luma - level)
    is_filled = np.mean(distance > NOISE, axis=1) > 0.1
    bounds = np.flatnonzero(np.diff(is_filled, prepend=False, append=False)).reshape(-1, 2)
    if not len(bounds):
        return _Span(0, len(lines), (False, False))
    detail = np.mean(np.diff(luma, axis=1) != 0, axis=1)
    start, stop = max(bounds.tolist(), key=lambda run: detail[slice(*run)].sum())
    first, last = _edge(distance, start), _edge(distance[::-1], len(lines) - stop)
    if first is not None and last is not None and first + last >= len(lines):
        first = last = None
    start, stop = first or start, len(lines) - last if last else stop
    return _Span(start, stop, (first is not None, last is not None))


def _edge(distance: np.ndarray, near: int) -> int | None:
    """The picture's first line, if the level ends in one straight step at about the line `near`."""
    typical = np.median(distance[: near + RINGING + 4], axis=1)
    first = max(near - 1, 1)
    rises = np.diff(typical[first - 1 : near + RINGING + 1])
    if not len(rises) or (edge := first + int(rises.argmax())) + 2 >= len(typical):
        return None
    # Resizing leaves a line that is part border and part picture.
    edge += int(typical[edge] < 0.75 * typical[edge + 1])
    outside, inside = distance[max(edge - 2, 0)], distance[edge]
    step = float(typical[edge])
    is_step = step > 2 * NOISE and np.median(outside) <= max(2, step / 12)
    is_straight = np.quantile(outside, 0.98) <= max(2 * NOISE, np.quantile(inside, 0.9) / 4)
    return edge if is_step and is_straight and np.median(typical[:edge]) <= NOISE else None


def _plain_level(luma: np.ndarray) -> int | None:
    level = int(np.median(luma))
    return level if np.mean(np.abs(luma - level) <= NOISE) > 0.8 else None


def _sampled(start: int, stop: int, count: int = SAMPLES) -> slice:
    return slice(start, stop, max(1, (stop - start) // count))


def _luma(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.uint8:
        values = quantize(values) if values.dtype.kind == "f" else (values >> 8).astype(np.uint8)
    return np.asarray(Image.fromarray(values).convert("L"), np.int16)
