"""Inception-v3 (Szegedy et al. 2016) up to its pooled features, frozen, with batch norm folded in.

Layers are named as in `timm/inception_v3.tv_in1k`.
"""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

INPUT_SIZE = 299
# A convolution: its features and kernel size, and perhaps its stride.
Layer = tuple[int, int, int] | tuple[int, int, int, int]


class InceptionV3(nn.Module):
    @nn.compact
    def __call__(self, srgb: Float[Array, "B H W 3"]) -> Float[Array, "B 2048"]:
        x = self.conv(2 * srgb - 1, "Conv2d_1a_3x3", (32, 3, 3, 2))
        x = self.conv(x, "Conv2d_2a_3x3", (32, 3, 3, 1))
        x = _halve(self.conv(x, "Conv2d_2b_3x3", (64, 3, 3)))
        x = self.conv(x, "Conv2d_3b_1x1", (80, 1, 1))
        x = _halve(self.conv(x, "Conv2d_4a_3x3", (192, 3, 3, 1)))
        for name, pooled in (("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)):
            x = _join(
                self.conv(x, f"{name}.branch1x1", (64, 1, 1)),
                self.chain(x, f"{name}.branch5x5", (48, 1, 1), (64, 5, 5)),
                self.chain(x, f"{name}.branch3x3dbl", (64, 1, 1), (96, 3, 3), (96, 3, 3)),
                self.pooled(x, name, pooled),
            )
        x = _join(
            self.conv(x, "Mixed_6a.branch3x3", (384, 3, 3, 2)),
            self.chain(x, "Mixed_6a.branch3x3dbl", (64, 1, 1), (96, 3, 3), (96, 3, 3, 2)),
            _halve(x),
        )
        for name, width in (
            ("Mixed_6b", 128),
            ("Mixed_6c", 160),
            ("Mixed_6d", 160),
            ("Mixed_6e", 192),
        ):
            narrow, across, down = (width, 1, 1), (width, 1, 7), (width, 7, 1)
            x = _join(
                self.conv(x, f"{name}.branch1x1", (192, 1, 1)),
                self.chain(x, f"{name}.branch7x7", narrow, across, (192, 7, 1)),
                self.chain(x, f"{name}.branch7x7dbl", narrow, down, across, down, (192, 1, 7)),
                self.pooled(x, name, 192),
            )
        x = _join(
            self.chain(x, "Mixed_7a.branch3x3", (192, 1, 1), (320, 3, 3, 2)),
            self.chain(
                x, "Mixed_7a.branch7x7x3", (192, 1, 1), (192, 1, 7), (192, 7, 1), (192, 3, 3, 2)
            ),
            _halve(x),
        )
        for name in ("Mixed_7b", "Mixed_7c"):
            single = self.chain(x, f"{name}.branch3x3", (384, 1, 1))
            double = self.chain(x, f"{name}.branch3x3dbl", (448, 1, 1), (384, 3, 3))
            x = _join(
                self.conv(x, f"{name}.branch1x1", (320, 1, 1)),
                self.conv(single, f"{name}.branch3x3_2a", (384, 1, 3)),
                self.conv(single, f"{name}.branch3x3_2b", (384, 3, 1)),
                self.conv(double, f"{name}.branch3x3dbl_3a", (384, 1, 3)),
                self.conv(double, f"{name}.branch3x3dbl_3b", (384, 3, 1)),
                self.pooled(x, name, 192),
            )
        return x.mean(axis=(1, 2))

    @nn.nowrap
    def conv(self, x: Array, name: str, layer: Layer) -> Array:
        """A layer that gives its stride is not padded; the others keep their size."""
        features, rows, columns, *stride = layer
        strides, padding = (stride[0], "VALID") if stride else (1, "SAME")
        return nn.relu(nn.Conv(features, (rows, columns), strides, padding, name=name)(x))

    @nn.nowrap
    def chain(self, x: Array, name: str, *layers: Layer) -> Array:
        for number, layer in enumerate(layers, start=1):
            x = self.conv(x, f"{name}_{number}", layer)
        return x

    @nn.nowrap
    def pooled(self, x: Array, block: str, features: int) -> Array:
        return self.conv(
            nn.avg_pool(x, (3, 3), padding="SAME"), f"{block}.branch_pool", (features, 1, 1)
        )


def convert_inception(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    params = {}
    for key, weight in tensors.items():
        if key.endswith(".conv.weight") and not key.startswith("AuxLogits"):
            name = key.removesuffix(".conv.weight")
            scale = tensors[f"{name}.bn.weight"] / np.sqrt(tensors[f"{name}.bn.running_var"] + 1e-3)
            params[name] = {
                "kernel": weight.transpose(2, 3, 1, 0) * scale,
                "bias": tensors[f"{name}.bn.bias"] - tensors[f"{name}.bn.running_mean"] * scale,
            }
    return params


def _halve(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), (2, 2))


def _join(*branches: Array) -> Array:
    return jnp.concatenate(branches, axis=-1)
