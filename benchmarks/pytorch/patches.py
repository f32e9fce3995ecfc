"""Patches of light by their moments, as in `everlight_jax.lights.moments`, with no empty slots."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

NO_FLUX = 1e-12
SHARP_ENOUGH, OVERLAP = 0.02, 0.6


def lobe_area(sigma: Tensor) -> Tensor:
    return -2 * math.pi * sigma**2 * torch.expm1(-2 / sigma**2)


class Lights(NamedTuple):
    direction: Tensor
    sigma: Tensor
    flux: Tensor

    @property
    def color(self) -> Tensor:
        return self.flux / lobe_area(self.sigma)[:, None]


class Patches(NamedTuple):
    flux: Tensor
    centroid: Tensor
    spread: Tensor

    @classmethod
    def of_map(cls, flux: Tensor, directions: Tensor, height: int) -> "Patches":
        return cls(flux, directions, torch.zeros_like(flux[..., 0])).pool_blocks(height)

    @classmethod
    def of_lights(cls, lights: Lights) -> "Patches":
        shortfall = lights.sigma**2 - 2 / torch.expm1(2 / lights.sigma**2)
        centroid = F.normalize(lights.direction) * (1 - shortfall)[:, None]
        return cls(lights.flux, centroid, shortfall * (2 - shortfall))

    @property
    def weight(self) -> Tensor:
        return self.flux.mean(-1)

    def lights(self, min_sigma: float, max_sigma: float) -> Lights:
        variance = self.spread / ((1 - self.spread).clamp(min=1e-6).sqrt() * (2 + self.spread))
        sigma = variance.clamp(min_sigma**2, max_sigma**2).sqrt()
        return Lights(F.normalize(self.centroid), sigma, self.flux)

    def pool_blocks(self, height: int) -> "Patches":
        factor = len(self.flux) // height
        if factor == 1:
            return self
        block = torch.arange(2 * height**2, device=self.flux.device).view(height, -1)
        pooled = self.pool(block.repeat_interleave(factor, 0).repeat_interleave(factor, 1), None)
        return Patches(*(each.unflatten(0, block.shape) for each in pooled))

    def pool(self, group: Tensor, count: int | None) -> "Patches":
        """Only patches that hold light are read: in a map, a few in a hundred."""
        count = count or int(group.max()) + 1
        lit = (self.weight > 0).nonzero(as_tuple=True)
        flux, centroid, spread, group = (each[lit] for each in (*self, group))

        def total(values: Tensor) -> Tensor:
            return values.new_zeros(count, *values.shape[1:]).index_add_(0, group, values)

        pooled_flux, weight = total(flux), flux.mean(-1)
        share = weight / pooled_flux.mean(-1).clamp(min=NO_FLUX)[group]
        mean = total(share[:, None] * centroid)
        spread = spread + (centroid - mean[group]).square().sum(-1)
        return Patches(pooled_flux, mean, total(share * spread))


def fuse(patches: Patches, limit: int, negligible: float) -> Patches:
    lit = (patches.weight > NO_FLUX).nonzero()[:, 0]
    patches = Patches(*(each[lit] for each in patches))
    while (count := len(patches.spread)) > 1:
        weight, spread = patches.weight, patches.spread + 2 * SHARP_ENOUGH**2
        share = weight[:, None] / (weight[:, None] + weight)
        apart = (patches.centroid[:, None] - patches.centroid).square().sum(-1)
        fused = share * spread[:, None] + share.T * spread + share * share.T * apart
        loss = weight[:, None] * (fused / spread[:, None]).log()
        cost = (loss + loss.T).fill_diagonal_(math.inf)
        if count <= limit:
            is_cheap = cost < negligible + OVERLAP * torch.minimum(weight[:, None], weight)
            if not is_cheap.any():
                break
            cost = torch.where(is_cheap, cost, math.inf)
        first, second = sorted(divmod(int(cost.argmin()), count))
        owner = torch.arange(count, device=cost.device)
        owner = torch.where(owner == second, first, owner - (owner > second).long())
        patches = patches.pool(owner, count - 1)
    return patches
