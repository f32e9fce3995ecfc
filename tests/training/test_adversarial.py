import jax
import numpy as np
from ml_collections import ConfigDict

from everlight_jax.training.adversarial import Pair, StyleObjective


def test_r1_has_the_gradient_of_the_squared_slope():
    objective = StyleObjective(ConfigDict({"channels": (4, 4)}))
    real = np.random.default_rng(0).normal(size=(4, 4, 8, 3)).astype(np.float32)
    known = (real[..., :1] > 0).astype(np.float32)
    params = jax.jit(objective.init)(jax.random.key(0), Pair(real, real, known, None))

    def penalty(params, real, known):
        slope = jax.grad(lambda image: objective._logits(params, image, known).sum())(real)
        return 0.5 * (slope**2).sum() / len(real)

    found, expected = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(each))(params, real, known))
        for each in (objective.r1, penalty)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
