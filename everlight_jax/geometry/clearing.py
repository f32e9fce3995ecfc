"""Where a photo has room for the reference balls, before anybody has placed them."""

import dataclasses
import itertools

import numpy as np

from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.ground import SIZE_RANGE, Placement, View, default_placement, layout

CELLS = 32  # Along the shorter side. Grass and gravel average out in one, and things do not.
ACROSS, DOWN = np.linspace(0.18, 0.82, 9).round(3), (0.8, 0.85, 0.9, 0.95)
SHRINKS = (1.0, 0.75, 0.55)
MARGIN = 1.2  # The room that a ball needs, in radii.
# What moving by the frame's width, and shrinking to nothing, must gain in likeness to the ground.
MOVE_COST, SHRINK_COST = 0.04, 0.06


def clear_placement(camera: Camera, photo: np.ndarray) -> Placement:
    """Near the usual place, where the photo looks like its bottom edge, and so off its subject.

    `photo` is linear RGB or RGBA. With no ground in view, it is the usual place.
    """
    usual, view, cells = default_placement(camera), View.of(camera), _cells(photo)
    unlike = np.square(cells - np.median(cells[-1], axis=0)).mean(axis=-1).ravel()
    v, u = ((np.indices(cells.shape[:2]).reshape(2, -1).T + 0.5) / cells.shape[:2]).T
    rays = np.stack([(u - 0.5) * view.width, (0.5 - v) * view.height, np.ones_like(u)], axis=-1)
    rays = rays @ view.axes / np.linalg.norm(rays, axis=-1, keepdims=True)

    def cost(placement: Placement) -> float:
        balls = layout(camera, placement)
        centres = balls.centres - balls.eye
        if not (balls.on_ground and view.contains(centres, balls.radius)):
            return np.inf
        misses = np.min(np.sum(centres**2, axis=-1) - (rays @ centres.T) ** 2, axis=-1)
        covered = misses <= max((MARGIN * balls.radius) ** 2, misses.min())
        moved = np.hypot(placement.u - usual.u, placement.v - usual.v)
        shrunk = 1 - placement.size / usual.size
        return np.sqrt(unlike[covered].mean()) + MOVE_COST * moved + SHRINK_COST * shrunk

    sizes = [max(round(usual.size * by, 3), SIZE_RANGE[0]) for by in SHRINKS]
    places = itertools.product(ACROSS, DOWN, sizes)
    others = (dataclasses.replace(usual, u=u, v=v, size=size) for u, v, size in places)
    return min([usual, *others], key=cost)


def _cells(photo: np.ndarray) -> np.ndarray:
    """Mean colours, roughly as a screen encodes them."""
    stride = max(1, min(photo.shape[:2]) // (6 * CELLS))
    cells = np.sqrt(np.clip(photo[::stride, ::stride, :3], 0, 1))
    for axis, length in enumerate(shape := cells.shape[:2]):
        count = round(CELLS * min(length / min(shape), 4))
        edges = np.linspace(0, length, count + 1).astype(int)
        counts = np.expand_dims(np.maximum(np.diff(edges), 1), (1 - axis, 2))
        cells = np.add.reduceat(cells, edges[:-1], axis=axis) / counts
    return cells
