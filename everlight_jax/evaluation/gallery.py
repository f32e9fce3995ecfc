"""The report's pictures: each panorama's worst crop, with a limit on how many are kept."""

import io
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from PIL import Image

from everlight_jax.evaluation.crops import Crop
from everlight_jax.evaluation.scoring import Scored
from everlight_jax.geometry.resize import map_at_height
from everlight_jax.render.tonemap import tone_map

MAX_CASES = 40  # For each protocol.
TRUTH = "truth"
_MAP_ROWS = 128


class Case(NamedTuple):
    error: float
    record: dict
    scores: dict[str, dict[str, float]]
    photo: bytes  # JPEG, like the pictures below.
    pictures: dict[str, tuple[bytes, bytes]]  # A map and its render, for the truth and each method.


def draw_case(error: float, crop: Crop, maps: Mapping[str, ArrayLike], scored: Scored) -> Case:
    """`maps` are those of the first renders. All share one exposure, so that its errors show."""
    nine = crop.shot.protocol.scene == "nine spheres"
    render_gain = 0.3 / max(float(scored.renders[0].mean()), 1e-12) if nine else 0.6
    pictures = {
        name: (_jpeg(_map_picture(envmap)), _jpeg(_render_picture(render, render_gain)))
        for (name, envmap), render in zip(maps.items(), scored.renders, strict=False)
    }
    return Case(error, crop.record(), scored.scores, _jpeg(crop.image), pictures)


def worst_cases(cases: Iterable[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: -case.error)[:MAX_CASES]


@jax.jit
def _map_picture(envmap: Array) -> Array:
    return tone_map(map_at_height(envmap, _MAP_ROWS))


@jax.jit
def _render_picture(render: Array, gain: Array) -> Array:
    rows, columns, _ = render.shape
    return tone_map(
        gain * jnp.reshape(render, (rows // 2, 2, columns // 2, 2, 3)).mean(axis=(1, 3))
    )


def _jpeg(pixels: ArrayLike) -> bytes:
    image, buffer = Image.fromarray(np.asarray(pixels)), io.BytesIO()
    image.thumbnail((2 * _MAP_ROWS * 2, _MAP_ROWS))
    image.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()
