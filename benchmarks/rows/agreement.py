"""Whether the baseline does our work: float32 results, compared in one process on the CPU."""

from typing import Any

import jax
import numpy as np
import torch

from benchmarks.inputs import panoramas
from benchmarks.pytorch.fitter import Fitter
from benchmarks.pytorch.networks import Networks, load
from benchmarks.pytorch.operators import FILTERS, FOR_COMPILER, for_eager, smooth_depthwise
from benchmarks.pytorch.training import Trainer
from benchmarks.reference import TINY, Reference
from benchmarks.rows.fitting import COUNT, HEIGHT, in_slots
from benchmarks.rows.networks import for_forward
from benchmarks.rows.torch_networks import tensors
from benchmarks.timing import Figure, Measure, Options
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.lights.fit import DEFAULT, fit_panorama
from everlight_jax.lights.gaussians import render_lights
from everlight_jax.models.layers import join_channels

TOLERANCE = 1e-4


def outputs(options: Options) -> Measure:
    reference = for_forward(options, 2)
    params, batch = reference.params(), reference.batch()
    theirs, inputs = load(params, "cpu"), tensors(batch, "cpu")
    networks = Networks(for_eager(smooth_depthwise), torch.float32)

    @jax.jit
    def ours(params: Any, batch: Any) -> Any:
        seen = join_channels(batch.real, batch.known - 0.5)
        logits: Any = reference.objective.discriminator.apply(
            {"params": params["discriminator"]}, seen
        )
        return reference.generate(params["generator"], batch), logits[0]

    image, logits = ours(params, batch)
    pairs = {
        "generator": (image, networks.generate(theirs["generator"], *inputs).permute(0, 2, 3, 1)),
        "discriminator": (logits, networks.discriminate(theirs["discriminator"], *inputs[:2])),
    }
    figures = []
    for name, (expected, found) in pairs.items():
        count = sum(leaf.size for leaf in jax.tree.leaves(params[name]))
        figures.append(_checked(name, _difference([expected], [found]), f"{count:,} parameters"))
    figures.append(_checked("fit", _fit_difference(options), "the lights' irradiance, at worst"))
    return lambda: figures


def gradients(options: Options) -> Measure:
    """Of both losses and R1, at a small size, for every form of the baseline's operators."""
    reference = Reference(TINY, 8)
    params, batch = reference.params(), reference.batch()
    expected = jax.jit(jax.grad(reference.loss))(params, batch)
    expected["r1"] = jax.jit(jax.grad(reference.objective.r1))(params["discriminator"], *batch[:2])
    expected, inputs = load(jax.device_get(expected), "cpu"), tensors(batch, "cpu")

    def difference(form: Any, as_compiled: bool = False) -> float:
        theirs = load(params, "cpu")
        trainer = Trainer(theirs, reference.config, torch.float32, form)
        if as_compiled:
            trainer.networks = Networks(FOR_COMPILER, torch.float32)
            trainer.compiled_loss = trainer.whole_loss
        trainer.backward(*inputs, train=False)
        found = jax.tree.map(_take_gradient, theirs)
        trainer.r1(*inputs[:2]).backward()
        found["r1"] = jax.tree.map(_take_gradient, theirs["discriminator"])
        return max(
            _difference(jax.tree.leaves(expected[name]), jax.tree.leaves(found[name]))
            for name in expected
        )

    worst = max(*map(difference, FILTERS), difference(FILTERS[0], as_compiled=True))
    figures = [_checked("gradients", worst)]
    return lambda: figures


def _take_gradient(leaf: torch.Tensor) -> torch.Tensor:
    gradient, leaf.grad = leaf.grad, None
    return torch.zeros_like(leaf) if gradient is None else gradient


def _fit_difference(options: Options) -> float:
    fit = Fitter(HEIGHT, DEFAULT, "cpu")
    compare = jax.jit(lambda *both: irradiance_error(*(render_lights(x, 64) for x in both)))
    differences = [
        compare(fit_panorama(each).lights, in_slots(fit(torch.tensor(each))))
        for each in panoramas(options, HEIGHT, COUNT)[0]
    ]
    return float(np.max(differences))


def _difference(expected: list[Any], found: list[Any]) -> float:
    """The largest difference, relative to the largest value."""
    ours, theirs = (np.concatenate([np.ravel(x) for x in each]) for each in (expected, found))
    return float(np.abs(ours - theirs).max() / np.abs(ours).max())


def _checked(what: str, difference: float, note: str = "") -> Figure:
    if not difference <= TOLERANCE:
        raise AssertionError(f"the baseline's {what} differs by {difference:.1e}")
    return Figure(f"Difference from the baseline: {what}", difference, "", note)
