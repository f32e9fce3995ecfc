"""DINOv2 (Oquab et al. 2023), frozen, for square photos. The defaults are the small model's."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

PATCH = 14
GRID = 16
PHOTO_SIZE = GRID * PATCH
WIDTH = 384
DEPTH = 12
_HEAD_WIDTH = 64


def imagenet_normalize(srgb: Array) -> Array:
    mean, deviation = jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], srgb.dtype)
    return (srgb - mean) / deviation


class _Linear(nn.Module):
    """Multiplies in the kernel's type and sums in float32: in bfloat16, twice a CPU's speed."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        # The checkpoint's own layout, so that loading transposes nothing.
        weight = self.param("weight", nn.initializers.normal(), (self.features, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        rows = x.reshape(-1, x.shape[-1]).astype(weight.dtype)
        product = jnp.einsum("ni,oi->no", rows, weight, preferred_element_type=jnp.float32)
        return product.reshape(*x.shape[:-1], -1) + bias


class _Block(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        scales = self.param("scales", nn.initializers.ones, (2, width))
        normed = nn.LayerNorm(name="norm1")(x)
        query, key, value = (
            _Linear(width, name=name)(normed).reshape(*x.shape[:2], -1, _HEAD_WIDTH).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        attended = jax.nn.softmax((query * _HEAD_WIDTH**-0.5) @ key.swapaxes(-1, -2)) @ value
        x += scales[0] * _Linear(width, name="projection")(attended.swapaxes(1, 2).reshape(x.shape))
        hidden = _Linear(4 * width, name="fc1")(nn.LayerNorm(name="norm2")(x))
        activated = 0.5 * hidden * (1 + jax.lax.erf(hidden * 0.5**0.5))
        return x + scales[1] * _Linear(width, name="fc2")(activated)


class Dinov2(nn.Module):
    width: int = WIDTH
    depth: int = DEPTH  # Later blocks are neither loaded nor run.

    @nn.compact
    def __call__(self, srgb: Float[Array, "B S S 3"]) -> Float[Array, "depth B tokens width"]:
        """The class token, then the patches', after each block."""
        count, grid = len(srgb), srgb.shape[1] // PATCH
        patches = imagenet_normalize(srgb).reshape(count, grid, PATCH, grid, PATCH, 3)
        patches = patches.transpose(0, 1, 3, 5, 2, 4).reshape(count, grid**2, -1)
        x = _Linear(self.width, name="embedding")(patches)
        # The first position also holds the class token.
        positions = self.param("positions", nn.initializers.normal(), (1 + grid**2, self.width))
        states = [jnp.pad(x, ((0, 0), (1, 0), (0, 0))) + positions]
        # Traced once for all the blocks. A scan would copy each one's weights at every call.
        block = jax.jit(_Block(parent=None).apply)
        for number in range(self.depth):
            params = self.get_variable("params", f"block_{number}")
            states.append(block({"params": params}, states[-1]))
        return jnp.stack(states[1:])


def convert_dinov2(
    tensors: Mapping[str, np.ndarray], depth: int = DEPTH, grid: int = GRID, dtype: Any = np.float32
) -> dict[str, Any]:
    """Parameters from a published checkpoint, for `grid`² patches, with matrices of `dtype`."""

    def linear(name: str) -> dict[str, np.ndarray]:
        return {"weight": tensors[f"{name}.weight"].astype(dtype), "bias": tensors[f"{name}.bias"]}

    def block(prefix: str) -> dict[str, Any]:
        paths = {name: f"attention.attention.{name}" for name in ("query", "key", "value")}
        paths |= {"projection": "attention.output.dense", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}
        params: dict[str, Any] = {name: linear(prefix + path) for name, path in paths.items()}
        for name in ("norm1", "norm2"):
            scale, bias = (tensors[f"{prefix}{name}.{part}"] for part in ("weight", "bias"))
            params[name] = {"scale": scale, "bias": bias}
        scales = [tensors[f"{prefix}layer_scale{number}.lambda1"] for number in (1, 2)]
        return params | {"scales": np.stack(scales)}

    positions = tensors["embeddings.position_embeddings"][0]
    side, width = round((len(positions) - 1) ** 0.5), positions.shape[-1]
    resample = _bicubic_matrix(side, grid)
    places = positions[1:].reshape(side, side, width)
    places = np.einsum("yh,xw,hwc->yxc", resample, resample, places, optimize=True)
    first = positions[:1] + tensors["embeddings.cls_token"][0]
    embedding = "embeddings.patch_embeddings.projection"
    return {f"block_{number}": block(f"encoder.layer.{number}.") for number in range(depth)} | {
        "positions": np.concatenate([first, places.reshape(-1, width)]),
        "embedding": {
            "weight": tensors[f"{embedding}.weight"].reshape(width, -1),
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
