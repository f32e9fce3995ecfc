"""The reference training step: the same simultaneous update as ours, with fused Adam."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from benchmarks.pytorch.networks import Networks, Params
from benchmarks.pytorch.operators import FOR_COMPILER, Filter, for_eager


class Trainer:
    """`config` has the keys of the `paper` generator's."""

    def __init__(
        self, params: Params, config: Any, dtype: torch.dtype, form: Filter, compiled: bool = False
    ) -> None:
        self.config = config
        self.generator, self.discriminator = params["generator"], params["discriminator"]
        self.ema = [each.clone() for each in tree_leaves(self.generator)]
        self.generator_leaves, self.discriminator_leaves = (
            [each.requires_grad_() for each in tree_leaves(tree)]
            for tree in (self.generator, self.discriminator)
        )
        self.optimizer, self.discriminator_optimizer = (
            torch.optim.Adam(leaves, config.learning_rate, (0.0, 0.99), fused=True)
            for leaves in (self.generator_leaves, self.discriminator_leaves)
        )
        self.networks = Networks(FOR_COMPILER if compiled else for_eager(form), dtype)
        # The compiler has no second derivatives, so R1 is always eager.
        self.second_order = Networks(for_eager(form, second_order=True), dtype)
        self.compiled_loss = torch.compile(self.whole_loss, fullgraph=True) if compiled else None

    def step(self, real: Tensor, known: Tensor) -> Tensor:
        latent = torch.randn(len(real), self.config.model.latent_size, device=real.device)
        noise = torch.randn(len(real), 2, *real.shape[2:], device=real.device)
        loss = self.backward(real, known, latent, noise)
        for optimizer in (self.optimizer, self.discriminator_optimizer):
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            share = 1 - 0.5 ** (len(real) / self.config.ema_half_life)
            torch._foreach_lerp_(self.ema, self.generator_leaves, share)
        return loss

    def r1_step(self, real: Tensor, known: Tensor) -> Tensor:
        settings, penalty = self.config.discriminator, self.r1(real, known)
        (settings.r1_weight * settings.r1_every * penalty).backward(
            inputs=self.discriminator_leaves
        )
        self.discriminator_optimizer.step()
        self.discriminator_optimizer.zero_grad()
        return penalty.detach()

    def backward(self, real: Tensor, known: Tensor, *draws: Tensor, train: bool = True) -> Tensor:
        """Fills both networks' gradients, and gives the sum of their losses."""
        if self.compiled_loss:
            loss = self.compiled_loss(real, known, draws, train)
            loss.backward()
            return loss.detach()
        on_real = F.softplus(-self.networks.discriminate(self.discriminator, real, known)).mean()
        on_real.backward()
        fake = self._fake(real, known, draws, train)
        logits = self.networks.discriminate(self.discriminator, fake, known)
        on_fake, fooling = F.softplus(logits).mean(), F.softplus(-logits).mean()
        on_fake.backward(inputs=self.discriminator_leaves, retain_graph=True)
        fooling.backward(inputs=self.generator_leaves)
        return (on_real + on_fake + fooling).detach()

    def r1(self, real: Tensor, known: Tensor) -> Tensor:
        real = real.detach().requires_grad_()
        logits = self.second_order.discriminate(self.discriminator, real, known)
        (slope,) = torch.autograd.grad(logits.sum(), real, create_graph=True)
        return 0.5 * slope.square().sum() / len(real)

    def _fake(self, real: Tensor, known: Tensor, draws: tuple[Tensor, ...], train: bool) -> Tensor:
        generated = self.networks.generate(self.generator, real, known, *draws, train=train)
        return torch.lerp(generated, real, known)

    def whole_loss(
        self, real: Tensor, known: Tensor, draws: tuple[Tensor, ...], train: bool
    ) -> Tensor:
        """A compiled graph has one backward pass, so the fakes are scored once for each loss."""
        fake, score = self._fake(real, known, draws, train), self.networks.discriminate
        fooling = score(tree_map(lambda each: each.detach(), self.discriminator), fake, known)
        on_fake = score(self.discriminator, fake.detach(), known)
        on_real = score(self.discriminator, real, known)
        return (F.softplus(-fooling) + F.softplus(on_fake) + F.softplus(-on_real)).mean()
