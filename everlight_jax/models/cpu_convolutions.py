"""Forms of convolution that a CPU runs faster than XLA's own, gradients included.

They give the same results, to rounding. Activations are `[B, H, W, C]`, kernels are
`[rows, columns, in, out]`, and the caller pads the columns.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from everlight_jax.backend import computed_once

_MANY_PRODUCTS, _MANY_WEIGHTS = 2e8, 7e5
_CACHED = 2.5e6  # In numbers.
_TILE = 4  # The rows that Winograd's method makes at once.
# Where its polynomials are evaluated, besides infinity. These round less than 0, ±1 and ±2.
_POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)


def is_large(x: Array, kernel: Array) -> bool:
    """These forms are many operations each, and only a large layer repays compiling them."""
    return x[..., 0].size * kernel.size >= _MANY_PRODUCTS or kernel.size >= _MANY_WEIGHTS


def suits_patches(x: Array, kernel: Array, stride: int) -> bool:
    """Whether the patches are small beside the kernel, or beside `x`.

    XLA's strided convolution is slow enough for more of them to pay, while they fit the cache.
    """
    rows, columns, _, outputs = kernel.shape
    are_few = x[..., 0].size <= 2.5 * outputs or (stride > 1 and x.size <= _CACHED)
    return (are_few and is_large(x, kernel)) or rows * columns <= stride**2


def by_patches(x: Array, kernel: Array, stride: int) -> Array:
    """One matrix product, without padding. Its gradients need no transposed copy of the kernel."""
    rows, columns, _, outputs = kernel.shape
    x = computed_once(x) if rows > stride else x
    height, width = x.shape[1] - rows + 1, x.shape[2] - columns + 1
    taps = [
        jax.lax.slice(
            x, (0, i, j, 0), (len(x), i + height, j + width, x.shape[3]), (1, stride, stride, 1)
        )
        for i, j in np.ndindex(rows, columns)
    ]
    return jnp.concatenate(taps, axis=-1) @ kernel.reshape(-1, outputs)


def suits_winograd(x: Array, kernel: Array) -> bool:
    """Whether the products that it saves outweigh transforming `x` and the kernel."""
    rows, _, inputs, outputs = kernel.shape
    is_dense = min(inputs, outputs) >= 48 and 2 * x[..., 0].size >= outputs
    return rows == 3 and x.shape[1] % _TILE == 0 and is_dense and is_large(x, kernel)


def by_winograd(x: Array, kernel: Array, convolve: Callable[[Array, Array], Array]) -> Array:
    """F(4, 3) of Lavin and Gray (2016) down the rows, which are padded with zeros.

    Four rows take six convolutions with one row of taps, where they would take twelve.
    """
    batch, height, width, channels = x.shape
    tiles = computed_once(x).reshape(batch, height // _TILE, _TILE, width, channels)
    rows = jnp.unstack(tiles, axis=2)
    of_rows, of_taps, of_products = _winograd_matrices()
    rows = _mix(of_rows, [_shift(rows[-1], 1, 1), *rows, _shift(rows[0], 1, -1)])
    taps = _mix(of_taps, jnp.split(kernel, 3))
    products = [convolve(row, tap) for row, tap in zip(rows, taps, strict=True)]
    output = jnp.stack(_mix(of_products, products), axis=2)
    return output.reshape(batch, height, -1, kernel.shape[-1])


def transposed_by_taps(x: Array, kernel: Array) -> Array:
    """A transposed 3×3 convolution of stride two that multiplies no zeros.

    It starts at the middle tap of the first input, and is `[B, 2H − 2, 2W − 2, C]`.
    """

    def phases(taps: Sequence[Array], axis: int) -> list[Array]:
        middle, last = (jax.lax.slice_in_dim(tap, 0, -1, axis=axis) for tap in taps[1:])
        return [middle, last + jax.lax.slice_in_dim(taps[0], 1, None, axis=axis)]

    across = [phases([x @ tap for tap in jnp.unstack(row)], 2) for row in jnp.unstack(kernel)]
    down = [phases(column, 1) for column in zip(*across, strict=True)]
    output = jnp.stack([jnp.stack(row, axis=3) for row in zip(*down, strict=True)], axis=2)
    return computed_once(output.reshape(len(x), 2 * x.shape[1] - 2, -1, kernel.shape[-1]))


@functools.cache
def _winograd_matrices() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bᵀ, G and Aᵀ, by Toom and Cook's construction."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(_TILE + 2)).T, evaluation(3), evaluation(_TILE).T


def _mix(matrix: np.ndarray, arrays: Sequence[Array]) -> list[Array]:
    """The matrix times a list of arrays, written out so that it fuses and skips its zeros."""
    return [
        functools.reduce(
            operator.add, (w * each for w, each in zip(row, arrays, strict=True) if abs(w) > 1e-9)
        )
        for row in matrix.tolist()
    ]


def _shift(x: Array, axis: int, steps: int) -> Array:
    widths = [(steps, -steps, 0) if each == axis else (0, 0, 0) for each in range(x.ndim)]
    return jax.lax.pad(x, np.zeros((), x.dtype), widths)
