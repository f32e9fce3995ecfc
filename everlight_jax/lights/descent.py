"""Refining lights by SGD (Eq. 4), with the plateau schedule and non-maximal suppression."""

import enum
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from everlight_jax.geometry.sphere import EXACT, directions, normalize, solid_angles
from everlight_jax.lights.gaussians import Lights, lobe_solid_angle
from everlight_jax.lights.moments import NO_FLUX, Moments, fuse, squared_distance

# What SGD moves: a free vector ξ, a width and a strength for each light.
Parameters = tuple[Array, Array, Array]

# Blurred maps are compared on this many rows, after a blur that shows where each light is and one
# that is nearly the cosine blur of irradiance. Each is a lobe's σ and the weight of its error.
PROBE_HEIGHT = 16
BLURS = ((0.2, 0.1), (0.65, 1.0))


class Stop(enum.IntEnum):
    """Why the descent ended."""

    STEP_LIMIT = 0  # It took all its steps.
    CONVERGED = 1  # The plateau schedule had halved the rate as often as the settings allow.
    EMPTY = 2  # There was nothing to descend on: no light at all, or a sun alone.
    NOT_FINITE = 3  # The loss was not finite. The best lights before that are kept.


class Descent(NamedTuple):
    lights: Lights  # The best that were met.
    loss: Float[Array, ""]  # Theirs.
    steps: Int[Array, ""]
    stop: Int[Array, ""]


class Schedule(Protocol):
    """The fields of `FitSettings` that the descent reads."""

    @property
    def steps(self) -> int: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def halvings(self) -> int: ...
    @property
    def regularization(self) -> float: ...


class Objective(Protocol):
    def encode(self, lights: Lights) -> Parameters: ...
    def decode(self, parameters: Parameters) -> Lights: ...
    def error(self, lights: Lights) -> Array: ...
    def penalty(self, lights: Lights) -> Array: ...
    def precondition(self, gradient: Parameters, lights: Lights) -> Parameters: ...


def regularizer(lights: Lights) -> Float[Array, " K"]:
    """The supplement's terms. It prints max(c, 0) where its prose asks for min(c, 0)."""
    length = jnp.linalg.norm(lights.direction, axis=-1)
    return (
        0.1 * jnp.abs(1 - length)
        + 10 * jnp.maximum(-lights.color, 0).sum(-1)
        + 0.01 * jnp.sqrt(lights.color.var(-1) + 1e-12)
        + 0.8 * jnp.maximum(lights.sigma, 0.0631)
    )


class PixelObjective:
    """Eq. 4 as printed: λ₁ times the squared error of every texel, over ξ, σ and c themselves."""

    def __init__(self, light_map: Float[Array, "H W 3"]) -> None:
        self.light_map = light_map

    def encode(self, lights: Lights) -> Parameters:
        return lights.direction, lights.sigma, lights.color

    def decode(self, parameters: Parameters) -> Lights:
        return Lights(*parameters)

    def error(self, lights: Lights) -> Array:
        grid = directions(len(self.light_map))[:, :, None]
        distance = squared_distance(grid, normalize(lights.direction))
        rendered = jnp.dot(
            jnp.exp(-distance / (2 * lights.sigma**2)), lights.color, precision=EXACT
        )
        return jnp.sum((rendered - self.light_map) ** 2) / 50

    def penalty(self, lights: Lights) -> Array:
        return jnp.sum(regularizer(lights) * _is_lit(lights))

    def precondition(self, gradient: Parameters, lights: Lights) -> Parameters:
        return gradient


class BlurredObjective:
    """The default, a departure: the error after blurs, over ξ, log σ and log flux.

    The error of single texels trades a small light's flux for its shape; after a blur, flux is what
    counts. The total flux is held fixed, and no parameter has a unit, so one rate suits every map.
    """

    def __init__(self, cells: Moments) -> None:
        patches = cells.pool_blocks(PROBE_HEIGHT)
        patches = jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), patches)
        self.flux = patches.flux.sum(0)
        self.unit = jnp.maximum(self.flux.mean(), NO_FLUX)
        self.target = _blurred(patches.lights(1e-3, 1.0))

    def encode(self, lights: Lights) -> Parameters:
        return lights.direction, jnp.log(lights.sigma), jnp.log(lights.flux + NO_FLUX)

    def decode(self, parameters: Parameters) -> Lights:
        direction, log_sigma, log_flux = parameters
        flux = jax.nn.softmax(log_flux, axis=0) * self.flux
        return Lights.from_flux(direction, jnp.exp(log_sigma), flux)

    def error(self, lights: Lights) -> Array:
        difference = (_blurred(lights) - self.target) / self.unit
        errors = jnp.sum(difference**2 * solid_angles(PROBE_HEIGHT), axis=(1, 2, 3))
        return 4 * np.pi / 3 * jnp.sum(errors * np.array([weight for _, weight in BLURS]))

    def penalty(self, lights: Lights) -> Array:
        # Each light pays by its share of the flux, or the penalty alone would shape the faint ones.
        share = jax.lax.stop_gradient(self._share(lights))
        relative = Lights(lights.direction, lights.sigma, lights.flux / self.unit)
        return jnp.sum(share * regularizer(relative))

    def precondition(self, gradient: Parameters, lights: Lights) -> Parameters:
        """Divides by the curvature's scale, so that faint and bright lights move alike."""
        direction, log_sigma, log_flux = gradient
        gain = 1 / (self._share(lights) + 1e-3)
        reach = lights.sigma**2 + BLURS[0][0] ** 2
        steps = direction * (gain * reach)[:, None], log_sigma * gain, log_flux * gain[:, None]
        return jax.tree.map(lambda step: jnp.clip(step, -0.5, 0.5), steps)

    def _share(self, lights: Lights) -> Array:
        return lights.flux.mean(-1) / self.unit


def _blurred(lights: Lights) -> Float[Array, "blurs H W 3"]:
    """The lights convolved with each blur, in closed form: a product of two lobes is a lobe."""
    blur = np.array([sigma for sigma, _ in BLURS], np.float32)[:, None, None, None]
    grid = directions(PROBE_HEIGHT)[:, :, None]
    own, other = lights.sigma**-2, blur**-2
    loss = own * other * squared_distance(grid, normalize(lights.direction))
    joint = jnp.sqrt(jnp.maximum((own + other) ** 2 - loss, 1e-4))
    overlap = jnp.exp(-loss / (joint + own + other)) * 2 * np.pi * (1 - jnp.exp(-2 * joint)) / joint
    return jnp.dot(overlap, lights.color, precision=EXACT) / lobe_solid_angle(blur)


def descend(
    lights: Lights, objective: Objective, schedule: Schedule, sigma_range: tuple[float, float]
) -> Descent:
    """SGD without momentum, from `lights`. Empty slots stay empty."""
    # A patience of 21 in optax is PyTorch's 20.
    optimizer = optax.chain(
        optax.sgd(schedule.learning_rate), optax.contrib.reduce_on_plateau(factor=0.5, patience=21)
    )

    def loss(parameters: Parameters, lit: Array) -> Array:
        lights = _only(objective.decode(parameters), lit)
        return objective.error(lights) + schedule.regularization * objective.penalty(lights)

    def advance(lights: Lights, optimizer_state: Any, found: Descent) -> tuple:
        parameters, lit = objective.encode(lights), _is_lit(lights)
        value, gradient = jax.value_and_grad(loss)(parameters, lit)
        best = _choose(value < found.loss, lights, found.lights)
        updates, optimizer_state = optimizer.update(
            objective.precondition(gradient, lights), optimizer_state, value=value
        )
        moved = _only(objective.decode(jax.tree.map(jnp.add, parameters, updates)), lit)
        moved = Lights(moved.direction, jnp.clip(moved.sigma, *sigma_range), moved.color)
        has_converged = optax.tree.get(optimizer_state, "scale") <= 0.5**schedule.halvings
        stop = _why(value, lit, has_converged)
        found = Descent(best, jnp.fmin(value, found.loss), found.steps + 1, stop)
        return _suppress(moved, sigma_range), optimizer_state, found

    # Recomputed on the way back, so that a gradient holds one step's maps and not every step's.
    @jax.checkpoint  # pyright: ignore
    def step(state: tuple, _: None) -> tuple[tuple, None]:
        is_running = state[2].stop == Stop.STEP_LIMIT
        return jax.lax.cond(is_running, advance, lambda *same: same, *state), None

    if schedule.steps == 0:
        value = loss(objective.encode(lights), _is_lit(lights))
        return Descent(lights, value, jnp.int32(0), _why(value, _is_lit(lights), False))
    # The first round only scores the start, so the count begins below zero.
    found = Descent(lights, jnp.float32(jnp.inf), jnp.int32(-1), jnp.int32(Stop.STEP_LIMIT))
    start = lights, optimizer.init(objective.encode(lights)), found
    # A scan, not a while loop, so that the fit can be differentiated in reverse.
    (_, _, found), _ = jax.lax.scan(step, start, length=schedule.steps + 1)
    best = found.lights
    best = Lights(normalize(best.direction), best.sigma, jnp.maximum(best.color, 0))
    return found._replace(lights=best)


def _why(loss: Array, lit: Array, has_converged: Array | bool) -> Array:
    stop = jnp.where(has_converged, Stop.CONVERGED, Stop.STEP_LIMIT)
    stop = jnp.where(lit.any(), stop, Stop.EMPTY)
    return jnp.where(jnp.isfinite(loss), stop, Stop.NOT_FINITE).astype(jnp.int32)


def _is_lit(lights: Lights) -> Array:
    return jnp.any(lights.color != 0, axis=-1)


def _suppress(lights: Lights, sigma_range: tuple[float, float]) -> Lights:
    """Fuses lights that have come to overlap."""
    patches = Moments.of_lights(lights)
    fused = fuse(patches, limit=len(lights.sigma), negligible=0.0)
    changed = jnp.sum(fused.weight > NO_FLUX) < jnp.sum(patches.weight > NO_FLUX)
    return _choose(changed, fused.lights(*sigma_range), lights)


def _only(lights: Lights, lit: Array) -> Lights:
    return Lights(lights.direction, lights.sigma, lights.color * lit[:, None])


def _choose(condition: Array, first: Lights, second: Lights) -> Lights:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)
