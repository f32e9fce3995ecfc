"""One photo's lights and camera, without a map."""

import dataclasses

import jax
import numpy as np

from everlight_jax.geometry.camera import Camera
from everlight_jax.lights.gaussians import Lights


@dataclasses.dataclass(frozen=True, eq=False)
class Lighting:
    """What a real-time renderer needs. Its members mean what a `Result`'s do."""

    lights: Lights
    camera: Camera
    camera_source: dict[str, str]
    _harmonics: np.ndarray = dataclasses.field(repr=False)

    def harmonics(self) -> np.ndarray:
        return self._harmonics.copy()


def lit(lights: Lights) -> Lights:
    """Without the empty slots, and on the host."""
    lights = jax.tree.map(lambda field: np.asarray(field, np.float32), lights)
    return jax.tree.map(lambda field: field[np.any(lights.color != 0, axis=-1)], lights)


def ranked(lights: Lights) -> Lights:
    """Brightest first, as lights.json lists them."""
    order = np.argsort(np.negative(lights.strengths()), kind="stable")
    return jax.tree.map(lambda field: field[order], lights)


def find_sun(lights: Lights, sun: Lights) -> int | None:
    """Which light is the estimated `sun`: a moved one keeps its size, a resized one its place."""
    if not np.any(sun.color):
        return None
    same_size = np.isclose(lights.sigma, sun.sigma, rtol=1e-4)
    same_place = np.linalg.norm(lights.direction - sun.direction, axis=-1) < 1e-3
    found = np.flatnonzero(same_place if same_place.any() else same_size)
    return int(found[0]) if len(found) else None


def switch_sun(lights: Lights, sun: Lights, is_on: bool) -> Lights:
    """The lights with the estimated `sun` after them, or without it."""
    index = find_sun(lights, sun)
    if index is not None:
        return lights if is_on else lights.remove(index)
    return jax.tree.map(lambda *each: np.concatenate(each), lights, lit(sun)) if is_on else lights
