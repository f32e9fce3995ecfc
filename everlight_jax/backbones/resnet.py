"""The first three stages of ResNet-18 (He et al. 2016), frozen, with batch norm folded in."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from everlight_jax.backbones.dinov2 import imagenet_normalize

_STAGES = {"layer1": 64, "layer2": 128, "layer3": 256}


class ResNet18(nn.Module):
    @nn.compact
    def __call__(self, srgb: Array) -> list[Array]:
        """Each stage's output, at a quarter, an eighth and a sixteenth of the input's size."""

        def conv(x: Array, name: str, features: int, size: int, stride: int = 1) -> Array:
            layer = nn.Conv(features, (size, size), stride, size // 2, dtype=x.dtype, name=name)
            return layer(x)

        x = nn.relu(conv(imagenet_normalize(srgb), "conv1", 64, 7, 2))
        x = nn.max_pool(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (2, 2))
        outputs = []
        for stage, features in _STAGES.items():
            for block in (f"{stage}.0", f"{stage}.1"):
                stride = features // x.shape[-1]
                branch = nn.relu(conv(x, f"{block}.conv1", features, 3, stride))
                if stride > 1:
                    x = conv(x, f"{block}.downsample.0", features, 1, stride)
                x = nn.relu(x + conv(branch, f"{block}.conv2", features, 3))
            outputs.append(x)
        return outputs


def convert_resnet(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    params = {}
    for key, weight in tensors.items():
        if weight.ndim == 4 and key.startswith(("conv1", *_STAGES)):
            name = key.removesuffix(".weight")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
            params[name] = {
                "kernel": weight.transpose(2, 3, 1, 0) * scale,
                "bias": tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale,
            }
    return params
