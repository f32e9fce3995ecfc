"""Editable lighting co-modulation (Eq. 2), on scenes that are bright on the side of their light."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from everlight_jax.geometry.sphere import direction_from_angles, directions
from everlight_jax.lights.gaussians import Lights
from everlight_jax.models.generator import generate_texture
from everlight_jax.training.config import load_config
from everlight_jax.training.generator import GeneratorStage, Scenes

HEIGHT, BATCH, STEPS = 4, 16, 400
SETTINGS = [
    *(f"batch_size={BATCH}", f"model.height={HEIGHT}", "model.channels=(16,16)"),
    *("model.light_channels=(8,8)", "model.light_code_size=16", "discriminator.channels=(16,16)"),
    *("learning_rate=0.005", "discriminator.learning_rate=0.005", "discriminator.r1_weight=0.1"),
    "discriminator.r1_every=8",
]
CONTRAST = 1.0  # The log radiance that faces the light, and minus that opposite it.

# Compiling is most of this test's time, so only the step that runs often is optimised at all.
jit_quickly = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def scenes_lit_from(azimuth_deg):
    """The photo is the same grey patch of floor in all of them, so it tells nothing."""
    direction, count = direction_from_angles(azimuth_deg, 20.0), len(azimuth_deg)
    facing = jnp.einsum("hwi,bi->bhw", directions(HEIGHT), direction)[..., None]
    view = jnp.zeros((count, HEIGHT, 2 * HEIGHT, 4)).at[:, -1].set(jnp.array([0.5, 0.5, 0.5, 1]))
    lights = Lights(direction[:, None], jnp.full((count, 1), 0.1), jnp.full((count, 1, 3), 100.0))
    residual = 0.5 * jnp.exp(CONTRAST * facing) * jnp.ones(3)
    return Scenes(view, residual, jnp.ones_like(facing), lights)


def trained(stage):
    def random_scenes(key):
        return scenes_lit_from(jax.random.uniform(key, (BATCH,), maxval=360))

    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})
    def update(state):
        keys = jax.random.split(jax.random.fold_in(jax.random.key(1), state["step"]))
        return stage.update(state, random_scenes(keys[0]), keys[1])[0]

    @jit_quickly
    def regularize(state):
        return stage.regularize(state, random_scenes(jax.random.key(state["step"])))[0]

    state = jit_quickly(stage.init)(jax.random.key(0))
    for step in range(STEPS):
        state = update(state)
        if step % stage.config.discriminator.r1_every == 0:
            state = regularize(state)
    return state["ema"]


def followed_share(stage, params):
    """How much of the true change the residual shows when its light moves to the opposite side."""

    @jit_quickly
    def changes(azimuth_deg):
        before, after = scenes_lit_from(azimuth_deg), scenes_lit_from(azimuth_deg + 180)
        keys = jax.random.split(jax.random.key(2), len(azimuth_deg))
        draw = jax.vmap(lambda *each: generate_texture(stage.model, params, *each))
        made = [draw(before.view, each.lights, keys) + 0.01 for each in (before, after)]
        return jnp.log(made[1] / made[0])[:, :-1], jnp.log(after.residual / before.residual)[:, :-1]

    made, true = map(np.asarray, changes(np.arange(5, 360, 15.0)))
    return np.sum(made * true) / np.sum(true**2)


@pytest.mark.parametrize(("encoder", "lowest", "highest"), [(True, 0.6, 1.4), (False, -0.05, 0.05)])
def test_the_light_encoder_learns_to_move_the_texture_with_its_light(encoder, lowest, highest):
    config = load_config("smoke", "generator", [*SETTINGS, f"model.light_encoder={encoder}"])
    stage = GeneratorStage(config)
    share = followed_share(stage, trained(stage))
    assert lowest < share < highest
