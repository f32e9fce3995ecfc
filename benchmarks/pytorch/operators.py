"""Padding, filtering and convolving `[B, C, H, W]` maps, in the forms that PyTorch runs fastest.

`torch.compile` gets plain expressions, which it fuses. Eager mode gets explicit gradients, because
autograd's own are slow for slices and very slow for the second derivative of a convolution.
"""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

Padding = tuple[int, int]  # Zeros on each side of the rows, and of the columns.
Filter = Callable[[Tensor, Padding], Tensor]


class Operators(NamedTuple):
    wrap: Callable[[Tensor, int], Tensor]
    smooth: Filter  # By [1, 3, 3, 1] along both axes.
    convolve: Callable[..., Tensor] = F.conv2d


def wrap(x: Tensor, margin: int) -> Tensor:
    return torch.cat([x[..., -margin:], x, x[..., :margin]], dim=3)


def smooth_by_slices(x: Tensor, padding: Padding) -> Tensor:
    x = F.pad(x, (padding[1], padding[1], padding[0], padding[0]))
    x = torch.add(x[:, :, :-3] + x[:, :, 3:], x[:, :, 1:-2] + x[:, :, 2:-1], alpha=3)
    return torch.add(x[..., :-3] + x[..., 3:], x[..., 1:-2] + x[..., 2:-1], alpha=3) / 64


def smooth_depthwise(x: Tensor, padding: Padding) -> Tensor:
    return F.conv2d(x, _taps(x.shape[1], 4, x.dtype, x.device), padding=padding, groups=x.shape[1])


def smooth_depthwise_odd(x: Tensor, padding: Padding) -> Tensor:
    """With a fifth tap of zero, since cuDNN's fast depthwise kernels have odd sizes."""
    taps = _taps(x.shape[1], 5, x.dtype, x.device)
    return F.conv2d(x, taps, padding=(padding[0] + 1, padding[1] + 1), groups=len(taps))[
        :, :, 1:, 1:
    ]


def smooth_by_boxes(x: Tensor, padding: Padding) -> Tensor:
    x = F.pad(x, (padding[1], padding[1], padding[0], padding[0]))
    return F.avg_pool2d(F.avg_pool2d(F.avg_pool2d(x, 2, 1), 2, 1), 2, 1)


FILTERS = (smooth_by_slices, smooth_depthwise, smooth_depthwise_odd, smooth_by_boxes)
FOR_COMPILER = Operators(wrap, smooth_by_slices)


def fastest_filter(x: Tensor) -> Filter:
    """The form that filters maps like `x` in the least time."""

    def seconds(form: Filter) -> float:
        start = time.perf_counter()
        form(x, (1, 1))[0, 0, 0, 0].item()
        return time.perf_counter() - start

    return min(FILTERS, key=lambda form: min(seconds(form) for _ in range(8)))


def for_eager(form: Filter, second_order: bool = False) -> Operators:
    convolve = _Convolve.apply if second_order else F.conv2d
    return Operators(_Wrap.apply, lambda x, padding: _Smooth.apply(x, padding, form), convolve)


@functools.cache
def _taps(channels: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    taps = torch.tensor([1, 3, 3, 1, 0][:size], dtype=dtype, device=device) / 8
    return torch.outer(taps, taps).repeat(channels, 1, 1, 1)


class _Wrap(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, margin: int) -> Tensor:
        context.margin = margin
        shape = (*x.shape[:3], x.shape[3] + 2 * margin)
        out = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
        out[..., margin:-margin] = x
        out[..., :margin], out[..., -margin:] = x[..., -margin:], x[..., :margin]
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Unwrap.apply(gradient, context.margin), None


class _Unwrap(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, margin: int) -> Tensor:
        context.margin = margin
        out = x[..., margin:-margin].clone(memory_format=torch.channels_last)
        out[..., :margin].add_(x[..., -margin:])
        out[..., -margin:].add_(x[..., :margin])
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Wrap.apply(gradient, context.margin), None


class _Smooth(torch.autograd.Function):
    """The filter is symmetric, so it is its own gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, padding: Padding, form: Filter) -> Tensor:
        context.adjoint = (3 - padding[0], 3 - padding[1]), form
        return form(x, padding)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Smooth.apply(gradient, *context.adjoint), None, None


class _Convolve(torch.autograd.Function):
    """For R1: the input's gradient is a transposed convolution, whose own gradients are fast."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> Tensor:
        context.save_for_backward(x, weight)
        context.geometry, context.has_bias = geometry, bias is not None
        return F.conv2d(x, weight, bias, *geometry)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Any, ...]:
        (x, weight), (stride, padding) = context.saved_tensors, context.geometry
        spare = [(x.shape[2 + i] + 2 * padding[i] - weight.shape[2]) % stride for i in (0, 1)]
        slope = F.conv_transpose2d(gradient, weight, None, stride, padding, spare)
        if torch.is_grad_enabled():  # R1's inner pass, which asks only for the image's gradient.
            return slope, None, None, None, None
        by_weight = torch.nn.grad.conv2d_weight(x, weight.shape, gradient, stride, padding)
        return slope, by_weight, gradient.sum((0, 2, 3)) if context.has_bias else None, None, None
