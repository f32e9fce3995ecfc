import jax
import numpy as np

from everlight_jax.training.adversarial import AdversarialLoss


def test_r1_has_the_gradient_of_the_squared_slope():
    objective = AdversarialLoss((4, 4))
    real = np.random.default_rng(0).normal(size=(4, 4, 8, 3)).astype(np.float32)
    known = (real[..., :1] > 0).astype(np.float32)
    params = jax.jit(objective.init)(jax.random.key(0), real, known)

    def penalty(params, real, known):
        slope = jax.grad(lambda image: objective.logits(params, image, known).sum())(real)
        return 0.5 * (slope**2).sum() / len(real)

    found, expected = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(each))(params, real, known))
        for each in (objective.r1, penalty)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_each_network_is_moved_by_its_own_loss_alone():
    objective, known = AdversarialLoss((4, 4)), np.zeros((2, 4, 8, 1), np.float32)
    real, fake = np.random.default_rng(0).normal(size=(2, 2, 4, 8, 3)).astype(np.float32)
    shapes = jax.eval_shape(objective.init, jax.random.key(0), real, known)
    params = jax.tree.map(lambda leaf: np.random.default_rng(1).normal(size=leaf.shape), shapes)

    def sizes(name):
        def loss(params, fake):
            return objective.losses(params, real, fake, known)[name]

        gradients = jax.jit(jax.grad(loss, (0, 1)))(params, fake)
        return [sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(g)) > 0 for g in gradients]

    assert sizes("loss") == [False, True]
    assert sizes("discriminator_loss") == [True, False]
