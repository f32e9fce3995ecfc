"""The reference generator and discriminator, as functions of our parameter trees.

Activations are channels-last. Gains are folded into the weights, which saves eager mode a pass over
each activation, and modulation scales activations, which avoids grouped convolutions.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.pytorch.operators import Operators

Params = dict[str, Any]
GAIN = math.sqrt(2)


def load(params: Mapping[str, Any], device: str) -> Params:
    """Our NumPy parameters as tensors, with kernels turned to `[out, in, ...]`."""

    def convert(array: Any) -> Tensor:
        tensor = torch.tensor(array, device=device)
        if tensor.ndim == 4:
            return tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return tensor.T.contiguous() if tensor.ndim == 2 else tensor

    return {
        name: load(each, device) if isinstance(each, Mapping) else convert(each)
        for name, each in params.items()
    }


class Networks:
    def __init__(self, operators: Operators, dtype: torch.dtype) -> None:
        self.wrap, self.smooth, self.convolve = operators
        self.dtype = dtype

    def generate(
        self,
        params: Params,
        real: Tensor,
        known: Tensor,
        latent: Tensor,
        noise: Tensor,
        train: bool = False,
    ) -> Tensor:
        encoder, synthesis = params["encoder"], params["synthesis"]
        levels = sum(name.startswith("conv_") for name in encoder)
        x, skips = self._conv(encoder["stem"], self._with_mask(real * known, known)), []
        for level in range(levels):
            if level:
                x = self._conv(encoder[f"down_{level}"], x, down=True)
            x = self._conv(encoder[f"conv_{level}"], x)
            skips.append(x)
        code = F.dropout(_activate(_dense(encoder["code"], _flatten(x)).float()), 0.5, train)

        style = F.normalize(latent) * math.sqrt(latent.shape[1])
        for layer in range(len(params["mapper"])):
            style = _activate(_dense(params["mapper"][f"dense_{layer}"], style, rate=0.01))
        style = torch.cat([style, code], dim=1)

        start = _activate(_dense(synthesis["start"], code.to(self.dtype)))
        x = start.reshape(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2)
        image: Any = 0
        for level in reversed(range(levels)):
            if level < levels - 1:
                x = self._modulated(synthesis[f"up_{level}"], x, style, noise[:, :1], up=True)
                image = self.wrap(image, 1)
                image = F.interpolate(image, scale_factor=2, mode="bilinear")[..., 2:-2]
            x = self._modulated(synthesis[f"conv_{level}"], x + skips[level], style, noise[:, 1:])
            image = image + _to_image(synthesis[f"image_{level}"], x, style)
        return image

    def discriminate(self, params: Params, image: Tensor, known: Tensor) -> Tensor:
        x = self._conv(params["stem"], self._with_mask(image, known))
        for level in range(sum(name.startswith("skip_") for name in params)):
            skip = self._conv(params[f"skip_{level}"], x, down=True, gain=1 / GAIN)
            x = self._conv(params[f"conv_{level}"], x)
            x = self._conv(params[f"down_{level}"], x, down=True, gain=1.0) + skip
        group = math.gcd(4, len(x))
        spread = (x.float().unflatten(0, (-1, group)).var(1, correction=0) + 1e-8).sqrt()
        spread = spread.mean((1, 2, 3), keepdim=True).repeat_interleave(group, dim=0)
        x = torch.cat([x, spread.to(x.dtype).expand(-1, 1, *x.shape[2:])], dim=1)
        x = _activate(_dense(params["dense"], _flatten(self._conv(params["last"], x))))
        return _dense(params["logit"], x.float())

    def _with_mask(self, image: Tensor, known: Tensor) -> Tensor:
        return torch.cat([image, known - 0.5], 1).to(self.dtype, memory_format=torch.channels_last)

    def _conv(self, params: Params, x: Tensor, down: bool = False, gain: float = GAIN) -> Tensor:
        """Without a bias, the layer is linear."""
        weight = _equalized(params, gain).to(x.dtype)
        bias = (params["bias"] * gain).to(x.dtype) if "bias" in params else None
        margin = weight.shape[2] // 2
        if down:
            x = self.smooth(self.wrap(x, margin + 1), (margin + 1, 0))
            x = self.convolve(x, weight, bias, 2, (0, 0))
        else:
            x = self.convolve(self.wrap(x, margin) if margin else x, weight, bias, 1, (margin, 0))
        return x if bias is None else F.leaky_relu_(x, 0.2)

    def _modulated(
        self, params: Params, x: Tensor, style: Tensor, noise: Tensor, up: bool = False
    ) -> Tensor:
        weight, scale = _equalized(params), _dense(params["affine"], style)
        demodulation = (F.linear(scale.square(), weight.square().sum((2, 3))) + 1e-8).rsqrt()
        x, weight = self.wrap(x * scale.to(x.dtype)[:, :, None, None], 1), weight.to(x.dtype)
        if up:
            x = F.conv_transpose2d(x, weight.transpose(0, 1), stride=2, padding=(0, 1))
            x = self.smooth(x, (1, 0))
        else:
            x = F.conv2d(x, weight, padding=(1, 0))
        noise = noise[:, :, : x.shape[2], : x.shape[3]] * (GAIN * params["noise_strength"])
        factor = (demodulation * (4 * GAIN if up else GAIN)).to(x.dtype)[:, :, None, None]
        bias = (GAIN * params["bias"]).to(x.dtype)[:, None, None]
        return F.leaky_relu_((x * factor).add_(noise.to(x.dtype)).add_(bias), 0.2)


def _equalized(params: Params, gain: float = 1.0) -> Tensor:
    return params["kernel"] * (gain / math.sqrt(math.prod(params["kernel"].shape[1:])))


def _dense(params: Params, x: Tensor, rate: float = 1.0) -> Tensor:
    weight, bias = params["kernel"].to(x.dtype), params["bias"].to(x.dtype)
    return torch.addmm(bias, x, weight.T, beta=rate, alpha=rate / math.sqrt(x.shape[1]))


def _to_image(params: Params, x: Tensor, style: Tensor) -> Tensor:
    kernels = _dense(params["affine"], style)[:, :, None] * _equalized(params).T
    image = torch.bmm(x.permute(0, 2, 3, 1).flatten(1, 2), kernels.to(x.dtype)) + params["bias"]
    return image.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


def _activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2) * GAIN


def _flatten(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1)
