"""A map as the renderers see it: coarse cells of soft light, and a few sharp lights.

A transport matrix fine enough for a sun's shadow would take gigabytes. So the cells whose light
is concentrated leave the grid, and are shaded one by one from their true centre and width.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import EXACT, direction_from_angles, luminance, solid_angles

CELL_ROWS = 32
CELL = np.pi / CELL_ROWS
# Cells that hold less of the sky's flux than this, in concentrated form, cast no visible edge.
FAINTEST_SHARP_LIGHT = 0.005


class Sources(NamedTuple):
    cells: Float[Array, "*b 32 64 3"]  # The flux of each cell, without the sharp lights.
    direction: Float[Array, "*b K 3"]
    spread: Float[Array, "*b K"]  # The standard deviation along one axis, in radians.
    flux: Float[Array, "*b K 3"]
    used: Int[Array, "*b"]  # Slots from this one on are empty.


def split_sources(envmap: Float[Array, "H W 3"], slots: int = 16) -> Sources:
    """Splits a map, keeping its flux. Only cells above the horizon become sharp lights."""
    if envmap.shape[0] % CELL_ROWS:
        envmap = resize_map(envmap, min(512, CELL_ROWS * -(-envmap.shape[0] // CELL_ROWS)))
    moments = _cell_moments(envmap)
    cells, sky = moments[0, 0], luminance(moments[:, :, : CELL_ROWS // 2])
    strength = sky[0, 0]
    mean = sky / jnp.maximum(strength, 1e-30)
    row, column = np.mgrid[: CELL_ROWS // 2, : 2 * CELL_ROWS] + 0.5
    elevation, azimuth = np.pi / 2 - (row + mean[1, 0]) * CELL, (column + mean[0, 1]) * CELL - np.pi

    # Variances in cells², with that of one texel added: an evenly lit cell has 1/12.
    texel = (CELL_ROWS / envmap.shape[0]) ** 2 / 12
    down, across = mean[2, 0] - mean[1, 0] ** 2 + texel, mean[0, 2] - mean[0, 1] ** 2 + texel
    spread = CELL * jnp.sqrt(jnp.maximum(down + across * jnp.cos(elevation) ** 2, 0) / 2)
    concentrated = strength * jnp.maximum(1.25 - 6 * (down + across), 0.25)

    score, index = jax.lax.top_k(concentrated.ravel(), slots)
    sharp = score > FAINTEST_SHARP_LIGHT * strength.sum()
    flux = cells.reshape(-1, 3)[index] * sharp[:, None]
    direction = direction_from_angles(jnp.degrees(azimuth), jnp.degrees(elevation))
    return Sources(
        cells=cells.reshape(-1, 3).at[index].add(-flux).reshape(cells.shape),
        direction=direction.reshape(-1, 3)[index],
        spread=spread.ravel()[index],
        flux=flux,
        used=sharp.sum(),
    )


def _cell_moments(envmap: Float[Array, "H W 3"]) -> Float[Array, "3 3 32 64 3"]:
    """Element [i, j] sums flux × (offset down)^i × (offset across)^j, from each cell's centre."""
    height = envmap.shape[0]
    size = height // CELL_ROWS
    powers = (((np.arange(size) + 0.5) / size - 0.5) ** np.arange(3)[:, None]).astype(np.float32)
    weights = powers * solid_angles(height).reshape(CELL_ROWS, 1, size)
    rows = jnp.einsum("riy,ryx->rix", weights, envmap.reshape(CELL_ROWS, size, -1), precision=EXACT)
    rows = rows.reshape(CELL_ROWS, 3, 2 * CELL_ROWS, size, 3)
    return jnp.einsum("jx,riwxc->ijrwc", powers, rows, precision=EXACT)
