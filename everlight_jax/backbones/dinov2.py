"""DINOv2-small (Oquab et al. 2023), frozen, for square photos of `PHOTO_SIZE` pixels."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.models.layers import pack_pixels

PHOTO_SIZE = 224
PATCH = 14
GRID = PHOTO_SIZE // PATCH
WIDTH = 384
DEPTH = 12
_HEADS = 6


def imagenet_normalize(srgb: Array) -> Array:
    mean, deviation = jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], srgb.dtype)
    return (srgb - mean) / deviation


class _Block(nn.Module):
    @nn.compact
    def __call__(self, x: Array, _: None) -> tuple[Array, Array]:
        def dense(features: int, name: str) -> nn.Dense:
            return nn.Dense(features, dtype=x.dtype, name=name)

        normed = nn.LayerNorm(dtype=x.dtype, name="norm1")(x)
        heads = dense(3 * WIDTH, "qkv")(normed).reshape(*x.shape[:2], 3, _HEADS, -1)
        query, key, value = heads.transpose(2, 0, 3, 1, 4)
        scores = (query * query.shape[-1] ** -0.5) @ key.swapaxes(-1, -2)
        attended = jax.nn.softmax(scores.astype(jnp.float32)).astype(x.dtype) @ value
        x = x + dense(WIDTH, "projection")(attended.swapaxes(1, 2).reshape(x.shape))
        hidden = dense(4 * WIDTH, "fc1")(nn.LayerNorm(dtype=x.dtype, name="norm2")(x))
        x = x + dense(WIDTH, "fc2")(nn.gelu(hidden, approximate=False))
        return x, x


class Dinov2(nn.Module):
    @nn.compact
    def __call__(self, srgb: Float[Array, "B 224 224 3"]) -> Float[Array, "12 B 257 384"]:
        """The class token, then the patches', after each block, in the input's type."""
        patches = pack_pixels(imagenet_normalize(srgb), PATCH).reshape(len(srgb), GRID**2, -1)
        x = nn.Dense(WIDTH, dtype=srgb.dtype, name="embedding")(patches)
        # The first position also holds the class token.
        positions = self.param("positions", nn.initializers.normal(), (1 + GRID**2, WIDTH))
        x = jnp.pad(x, ((0, 0), (1, 0), (0, 0))) + positions.astype(x.dtype)
        blocks = nn.scan(
            _Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=DEPTH
        )
        return blocks(name="blocks")(x, None)[1]


def convert_dinov2(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Parameters from the published checkpoint, with layer scales folded into their layers."""

    def stacked(name: str) -> np.ndarray:
        return np.stack([tensors[f"encoder.layer.{layer}.{name}"] for layer in range(DEPTH)])

    def dense(*names: str, scale: str | None = None) -> dict[str, np.ndarray]:
        weight, bias = (
            np.concatenate([stacked(f"{name}.{part}") for name in names], axis=1)
            for part in ("weight", "bias")
        )
        if scale:
            factor = stacked(f"{scale}.lambda1")
            weight, bias = weight * factor[..., None], bias * factor
        return {"kernel": weight.swapaxes(1, 2), "bias": bias}

    blocks = {
        "qkv": dense(*(f"attention.attention.{name}" for name in ("query", "key", "value"))),
        "projection": dense("attention.output.dense", scale="layer_scale1"),
        "fc1": dense("mlp.fc1"),
        "fc2": dense("mlp.fc2", scale="layer_scale2"),
    }
    for name in ("norm1", "norm2"):
        blocks[name] = {"scale": stacked(f"{name}.weight"), "bias": stacked(f"{name}.bias")}

    positions = tensors["embeddings.position_embeddings"][0]
    side = round((len(positions) - 1) ** 0.5)
    resample = _bicubic_matrix(side, GRID)
    grid = positions[1:].reshape(side, side, WIDTH)
    grid = np.einsum("yh,xw,hwc->yxc", resample, resample, grid, optimize=True)
    first = positions[:1] + tensors["embeddings.cls_token"][0]
    embedding = "embeddings.patch_embeddings.projection"
    return {
        "blocks": blocks,
        "positions": np.concatenate([first, grid.reshape(-1, WIDTH)]),
        "embedding": {
            "kernel": tensors[f"{embedding}.weight"].transpose(2, 3, 1, 0).reshape(-1, WIDTH),
            "bias": tensors[f"{embedding}.bias"],
        },
    }


def _bicubic_matrix(source: int, target: int) -> np.ndarray:
    """PyTorch's bicubic resampling, whose kernel (a = −¾) is not the one that JAX uses."""
    position = (np.arange(target)[:, None] + 0.5) * source / target - 0.5
    taps = np.floor(position).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - position)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((target, source), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], np.clip(taps, 0, source - 1)), weights)
    return matrix
