"""Convolutions on panoramas, and StyleGAN2's layers built on them.

Activations are `[B, H, W, C]` and kernels `[rows, columns, in, out]`. Longitude wraps in every
convolution and filter, so that no network can see the seam. Parameters are float32 and are cast
to the activations' type.

The forms are the ones that XLA runs fast: filters are sums of shifted slices, modulation scales
activations rather than weights, and upsampling is a plain convolution into sub-pixels. A CPU
takes some convolutions in the forms of `cpu_convolutions`.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from everlight_jax.backend import computed_once, on_cpu
from everlight_jax.models import cpu_convolutions as cpu


def activation_type() -> jnp.dtype:
    """bfloat16 on accelerators. On CPUs float32 is the faster."""
    return jnp.dtype(jnp.float32 if on_cpu() else jnp.bfloat16)


def wrap(x: Array, left: int, right: int) -> Array:
    return jnp.concatenate([x[:, :, x.shape[2] - left :], x, x[:, :, :right]], axis=2)


def convolve(x: Array, kernel: Array, rows: tuple[int, int] = (0, 0), stride: int = 1) -> Array:
    """Pads only the rows, with zeros."""
    kernel = kernel.astype(x.dtype)
    if on_cpu() and (rows, stride) == ((1, 1), 1) and cpu.suits_winograd(x, kernel):
        return cpu.by_winograd(x, kernel, convolve)
    if on_cpu() and cpu.suits_patches(x, kernel, stride):
        return cpu.by_patches(jnp.pad(x, ((0, 0), rows, (0, 0), (0, 0))), kernel, stride)
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), (rows, (0, 0)), dimension_numbers=layout
    )


def panorama_convolve(x: Array, kernel: Array) -> Array:
    """Keeps the size."""
    margin = kernel.shape[0] // 2
    if margin == 0:
        return x @ kernel[0, 0].astype(x.dtype)
    return convolve(wrap(x, margin, margin), kernel, (margin, margin))


def smooth(x: Array) -> Array:
    """The [1, 3, 3, 1] filter, without padding: each side shrinks by three."""
    x = (x[:, :-3] + x[:, 3:]) * 0.125 + (x[:, 1:-2] + x[:, 2:-1]) * 0.375
    return (x[:, :, :-3] + x[:, :, 3:]) * 0.125 + (x[:, :, 1:-2] + x[:, :, 2:-1]) * 0.375


def downsample_convolve(x: Array, kernel: Array) -> Array:
    """Smooths, then convolves with stride two."""
    margin = 1 + kernel.shape[0] // 2
    padded = jnp.pad(wrap(x, margin, margin), ((0, 0), (margin, margin), (0, 0), (0, 0)))
    return convolve(smooth(padded), kernel, stride=2)


def upsample_convolve(x: Array, kernel: Array) -> Array:
    """A transposed 3×3 convolution of stride two, then the filter."""
    # As the convolution's own, uneven padding makes its gradient twenty times slower on CPUs.
    padded = jnp.pad(wrap(x, 1, 2), ((0, 0), (1, 2), (0, 0), (0, 0)))
    if on_cpu() and cpu.is_large(x, kernel):
        return 4 * smooth(cpu.transposed_by_taps(padded, kernel.astype(x.dtype))[:, :-1, :-1])
    *_, inputs, outputs = kernel.shape
    # Output 2p + r takes input p − 1 through tap r + 2 and input p through tap r.
    taps = jnp.pad(4 * kernel, ((1, 0), (1, 0), (0, 0), (0, 0)))
    taps = taps.reshape(2, 2, 2, 2, inputs, outputs)[::-1, :, ::-1]
    taps = taps.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, inputs, 4 * outputs)
    return smooth(unpack_pixels(convolve(padded, taps), 2)[:, :-1, :-1])


def upsample(x: Array) -> Array:
    """Doubles the size with the [1, 3, 3, 1] filter, which is bilinear interpolation."""
    batch, rows, columns, channels = x.shape
    x = jnp.concatenate([x[:, :1], x, x[:, -1:]], axis=1)
    x = 0.75 * x[:, 1:-1, None] + 0.25 * jnp.stack([x[:, :-2], x[:, 2:]], axis=2)
    x = wrap(x.reshape(batch, 2 * rows, columns, channels), 1, 1)
    x = 0.75 * x[:, :, 1:-1, None] + 0.25 * jnp.stack([x[:, :, :-2], x[:, :, 2:]], axis=3)
    return computed_once(x.reshape(batch, 2 * rows, 2 * columns, channels))


def pack_pixels(x: Array, size: int) -> Array:
    """Moves each `size`×`size` block of pixels into the channels."""
    batch, rows, columns, channels = x.shape
    x = x.reshape(batch, rows // size, size, columns // size, size, channels)
    return x.swapaxes(2, 3).reshape(batch, rows // size, columns // size, -1)


def unpack_pixels(x: Array, size: int) -> Array:
    batch, rows, columns, _ = x.shape
    x = x.reshape(batch, rows, columns, size, size, -1)
    return x.swapaxes(2, 3).reshape(batch, rows * size, columns * size, -1)


def average_pool(x: Array, size: int) -> Array:
    batch, rows, columns, channels = x.shape
    return x.reshape(batch, rows // size, size, columns // size, size, channels).mean((2, 4))


def join_channels(x: Array, *others: Array) -> Array:
    """Appends arrays that broadcast to `x` in all but their last axis."""
    spread = (jnp.broadcast_to(each, (*x.shape[:-1], each.shape[-1])) for each in others)
    return jnp.concatenate([x, *(each.astype(x.dtype) for each in spread)], axis=-1)


def leaky_relu(x: Array) -> Array:
    """Scaled to keep the variance."""
    return nn.leaky_relu(x, 0.2) * math.sqrt(2)


def equalized_kernel(
    module: nn.Module, shape: tuple[int, ...], rate: float = 1.0
) -> tuple[Array, float]:
    """Stored at unit variance and scaled on use, so that all layers learn at one rate.

    The number is what remains to scale the output by. An accelerator scales the kernel as it casts
    it; on a CPU that would be a copy.
    """
    kernel = module.param("kernel", nn.initializers.normal(1 / rate), shape)
    gain = rate / math.sqrt(math.prod(shape[:-1]))
    return (kernel, gain) if on_cpu() else (kernel * gain, 1.0)


def _tap_energy(kernel: Array) -> Array:
    """The squares of a kernel, summed over its rows and columns."""
    if on_cpu():  # Where a reduction over leading axes is ten times slower.
        first, *others = jnp.unstack(kernel.reshape(-1, *kernel.shape[2:]))
        return sum((tap**2 for tap in others), first**2)
    return jnp.sum(kernel**2, axis=(0, 1))


class Dense(nn.Module):
    features: int
    rate: float = 1.0  # The learning-rate multiplier.
    initial_bias: float = 0.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel, gain = equalized_kernel(self, (x.shape[-1], self.features), self.rate)
        bias = self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,))
        return x @ kernel.astype(x.dtype) * gain + (bias * self.rate).astype(x.dtype)


class Conv(nn.Module):
    """Convolution, bias and leaky ReLU; with `linear`, the convolution alone."""

    features: int
    size: int = 3
    down: bool = False
    linear: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel, gain = equalized_kernel(self, (self.size, self.size, x.shape[-1], self.features))
        x = (downsample_convolve if self.down else panorama_convolve)(x, kernel) * gain
        if self.linear:
            return x
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return leaky_relu(x + bias.astype(x.dtype))


class ModulatedConv(nn.Module):
    """A 3×3 convolution under its own affine map A of the style (Eq. 2), then noise and bias."""

    features: int
    up: bool = False

    @nn.compact
    def __call__(self, x: Array, style: Array, noise: Array) -> Array:
        kernel, gain = equalized_kernel(self, (3, 3, x.shape[-1], self.features))
        scale = Dense(x.shape[-1], initial_bias=1.0, name="affine")(style)
        demodulation = gain * jax.lax.rsqrt(gain**2 * scale**2 @ _tap_energy(kernel) + 1e-8)
        x = x * scale.astype(x.dtype)[:, None, None]
        x = upsample_convolve(x, kernel) if self.up else panorama_convolve(x, kernel)
        strength = self.param("noise_strength", nn.initializers.zeros, ())
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        noise = strength * noise[:, : x.shape[1], : x.shape[2], None]
        x = x * demodulation.astype(x.dtype)[:, None, None]
        return leaky_relu(x + noise.astype(x.dtype) + bias.astype(x.dtype))


class ToImage(nn.Module):
    """A modulated 1×1 head without demodulation. Its output is float32."""

    features: int

    @nn.compact
    def __call__(self, x: Array, style: Array) -> Array:
        kernel, gain = equalized_kernel(self, (x.shape[-1], self.features))
        scale = Dense(x.shape[-1], initial_bias=1.0, name="affine")(style)
        kernels = (gain * scale[:, :, None] * kernel).astype(x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return jnp.einsum("bhwi,bio->bhwo", x, kernels).astype(jnp.float32) + bias
