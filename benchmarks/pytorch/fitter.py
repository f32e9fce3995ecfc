"""The default gaussian fit, one panorama at a time, with Python deciding when each loop ends.

Maps are `[H, 2H, 3]`, with H one of 128, 256 and 512. The steps are those of
`everlight_jax.lights.fit`, where they are explained.
"""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.pytorch.patches import NO_FLUX, Lights, Patches, fuse, lobe_area

GRID, PROBE = 128, 16
SUN_SIGMA, SUN_RADIUS, SUN_CONTRAST = 0.02, 0.06, 10


class Sphere(NamedTuple):
    directions: Tensor
    area: Tensor

    @classmethod
    def of(cls, height: int, device: str) -> "Sphere":
        theta = (torch.arange(height).double()[:, None] + 0.5) * math.pi / height
        phi = (torch.arange(2 * height).double() + 0.5) * math.pi / height - math.pi
        axes = theta.sin() * phi.sin(), theta.cos(), -theta.sin() * phi.cos()
        area = 2 * theta.sin() * math.sin(math.pi / height / 2) * math.pi / height
        directions = torch.stack(torch.broadcast_tensors(*axes), dim=-1)
        return cls(directions.float().to(device), area[..., None].float().to(device))


class Fitter:
    """`settings` has the fields of `FitSettings`."""

    def __init__(self, height: int, settings: Any, device: str, compiled: bool = False) -> None:
        self.settings, self.height = settings, height
        self.sigma_range = 0.29 * math.pi / height, settings.max_sigma
        self.sphere, self.grid, self.probe = (Sphere.of(n, device) for n in (height, GRID, PROBE))
        self.luminance = torch.tensor([0.2126, 0.7152, 0.0722], device=device)
        self.blurs, self.blur_weights = torch.tensor([[0.2, 0.65], [0.1, 1.0]], device=device)
        self.down, self.across = (self._blur_matrix(n).to(device) for n in (GRID, 2 * GRID))
        self.index = torch.arange(2 * GRID**2, device=device).view(GRID, -1)
        self.neighbours = _neighbours(self.index)
        self.octant = self.index // GRID**2 * 4 + self.index % (2 * GRID) * 2 // GRID
        self.loss = torch.compile(self._loss, dynamic=True) if compiled else self._loss

    def __call__(self, envmap: Tensor) -> Lights:
        envmap = envmap.clamp(min=0)
        threshold = self._percentile(envmap @ self.luminance)
        light_map = torch.where(envmap > threshold * (1 + 1e-5), envmap - threshold, 0)
        mean = (light_map * self.sphere.area).sum() / (12 * math.pi)
        light_map /= mean
        sun = self._take_sun(light_map)
        cells = Patches.of_map(light_map * self.sphere.area, self.sphere.directions, GRID)
        patches = cells.pool(self._sources(cells.weight), 3 * self.settings.max_lights + 8)
        limit = self.settings.max_lights - (sun is not None)
        patches = fuse(patches, limit, self.settings.negligible * 4 * math.pi)
        lights = patches.lights(*self.sigma_range)
        if len(lights.sigma):
            lights = self._descend(lights, cells)
        if sun is not None:
            lights = self._join(sun, lights)
        order = (lights.flux @ self.luminance).argsort(descending=True)
        return Lights(lights.direction[order], lights.sigma[order], lights.flux[order] * mean)

    def _percentile(self, values: Tensor) -> Tensor:
        share = 1 - self.settings.percentile / 100
        # That share of the sphere has the most texels when it is the two polar caps.
        count = int(math.acos(1 - share) / (math.pi / 2) * values.numel()) + 4 * self.height
        top, where = values.flatten().topk(count)
        covered = self.sphere.area.flatten()[where // values.shape[1]].cumsum(0)
        return top[(covered <= share * 4 * math.pi).sum()]

    def _take_sun(self, light_map: Tensor) -> Lights | None:
        """Removes the sun from `light_map`, if it has one."""
        texel = math.pi / self.height
        peak, where = light_map.mean(-1).flatten().max(0)
        row, column = divmod(int(where), 2 * self.height)
        reach = int(SUN_RADIUS / texel + 3)
        rows = slice(max(row - reach, 0), row + reach + 1)
        strip, grid, area = light_map[rows], self.sphere.directions[rows], self.sphere.area[rows]
        distance = (grid - self.sphere.directions[row, column]).square().sum(-1, keepdim=True)
        inside = distance <= SUN_RADIUS**2
        rim = area * (~inside & (distance <= (SUN_RADIUS + 1.5 * texel) ** 2))
        sky = (strip * rim).sum((0, 1)) / rim.sum()
        core = (strip - sky).clamp(min=0) * inside
        nowhere = torch.zeros_like(inside[..., 0], dtype=torch.long)
        sun = Patches(core * area, grid, nowhere.float()).pool(nowhere, 1)
        if not (sun.spread[0] < 2 * SUN_SIGMA**2) & (peak > SUN_CONTRAST * sky.mean()):
            return None
        strip -= core
        return sun.lights(*self.sigma_range)

    def _join(self, sun: Lights, others: Lights) -> Lights:
        apart = (others.direction - sun.direction).norm(dim=-1)
        glare = (others.sigma < SUN_RADIUS) & (apart < SUN_RADIUS / 2)
        glare |= others.flux.sum() < self.settings.negligible * sun.flux.sum()
        sun = sun._replace(flux=sun.flux + others.flux[glare].sum(0))
        return Lights(*(torch.cat([a, b[~glare]]) for a, b in zip(sun, others, strict=True)))

    def _blur_matrix(self, size: int) -> Tensor:
        apart = (torch.arange(size)[:, None] - torch.arange(size)).abs().double()
        sigmas = torch.minimum(apart, 2 * GRID - apart) * math.pi / GRID / self.settings.blur
        return F.normalize((-sigmas.square() / 2).exp() * (sigmas <= 3), p=1).float()

    def _sources(self, weight: Tensor) -> Tensor:
        """Each cell's source: the brightest ones by rank, and the rest by octant."""
        brightness = (self.down @ (weight / self.grid.area[..., 0]) @ self.across.T).flatten()
        steepest = brightness[self.neighbours].argmax(1, keepdim=True)
        peak = self.neighbours.gather(1, steepest)[:, 0]
        while not torch.equal(peak, further := peak[peak]):
            peak = further
        mask = (brightness > 0) & (brightness >= self.settings.saddle * brightness[peak])
        inside = mask.nonzero()[:, 0]
        around = self.neighbours[inside]
        around = torch.where(mask[around], around, inside[:, None])
        labels = self.index.flatten()
        while True:
            parents = labels.scatter_reduce(0, labels[inside], labels[around].amax(1), "amax")
            if torch.equal(labels, updated := parents[parents[labels]]):
                break
            labels = updated
        labels, count = labels[peak], 3 * self.settings.max_lights
        totals = torch.zeros_like(brightness).index_add_(0, labels, weight.flatten())
        number = count + self.octant.flatten()
        number[totals.topk(count).indices] = torch.arange(count, device=number.device)
        return number[labels].view_as(weight)

    def _descend(self, lights: Lights, cells: Patches) -> Lights:
        coarse = Patches(*(each.flatten(0, 1) for each in cells.pool_blocks(PROBE)))
        total, target = coarse.flux.sum(0), self._blurred(coarse.lights(1e-3, 1.0))
        best, least, rate, stalled = lights, math.inf, self.settings.learning_rate, 0
        for _ in range(self.settings.steps + 1):
            free = lights.direction.clone(), lights.sigma.log(), (lights.flux + NO_FLUX).log()
            loss = self.loss(*(each.requires_grad_() for each in free), total, target)
            slopes, value = torch.autograd.grad(loss, free), loss.item()
            stalled = 0 if value < least * (1 - 1e-4) else stalled + 1
            if stalled > 20:
                rate, stalled = rate / 2, 0
            if value < least:
                best, least = lights, value
            gain = 1 / (lights.flux.mean(-1) / total.mean() + 1e-3)
            gains = (gain * (lights.sigma**2 + 0.04))[:, None], gain, gain[:, None]
            direction, log_sigma, log_flux = (
                each.detach() - rate * (slope * gain).clamp(-0.5, 0.5)
                for each, slope, gain in zip(free, slopes, gains, strict=True)
            )
            # A light whose width is clipped keeps its peak.
            sigma = log_sigma.exp().clamp(*self.sigma_range)
            kept = (lobe_area(sigma) / lobe_area(log_sigma.exp()))[:, None]
            lights = Lights(direction, sigma, log_flux.softmax(0) * total * kept)
            fused = fuse(Patches.of_lights(lights), len(sigma), 0.0)
            if len(fused.spread) < len(sigma):
                lights = fused.lights(*self.sigma_range)
        return best._replace(direction=F.normalize(best.direction))

    def _loss(
        self, direction: Tensor, log_sigma: Tensor, log_flux: Tensor, total: Tensor, target: Tensor
    ) -> Tensor:
        lights = Lights(direction, log_sigma.exp(), log_flux.softmax(0) * total)
        errors = ((self._blurred(lights) - target) / total.mean()).square() * self.probe.area
        relative = lights.flux / total.mean()
        penalty = (
            0.1 * (1 - direction.norm(dim=-1)).abs()
            + 0.01 * (relative.var(-1, correction=0) + 1e-12).sqrt()
            + 0.8 * lights.sigma.clamp(min=0.0631)
        )
        error = 4 * math.pi / 3 * (errors.sum((1, 2, 3)) * self.blur_weights).sum()
        return error + self.settings.regularization * (relative.detach().mean(-1) * penalty).sum()

    def _blurred(self, lights: Lights) -> Tensor:
        blur = self.blurs[:, None, None, None]
        own, other = lights.sigma**-2, blur**-2
        distance = 2 - 2 * self.probe.directions @ F.normalize(lights.direction).T
        loss = own * other * distance
        joint = ((own + other) ** 2 - loss).clamp(min=1e-4).sqrt()
        overlap = (-loss / (joint + own + other)).exp() * (1 - (-2 * joint).exp()) / joint
        return overlap @ lights.color * (2 * math.pi / lobe_area(blur))


def _neighbours(index: Tensor) -> Tensor:
    """`[cells, 9]`: each cell itself, first so that it wins ties, then the eight around it."""
    rows = index, torch.cat([index[:1], index[:-1]]), torch.cat([index[1:], index[-1:]])
    return torch.stack([row.roll(shift, 1).flatten() for row in rows for shift in (0, 1, -1)], 1)
