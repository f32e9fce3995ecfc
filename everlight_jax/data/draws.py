"""Many small random values from one call of the generator.

Augmentation needs hundreds. Drawing each from a key of its own makes compilation several times
slower, as every draw is a separate copy of the hash function.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, ArrayLike, PRNGKeyArray

_SUPPLY = 640


@jax.tree_util.register_pytree_node_class
class Draws:
    """One example's supply. Each method uses up the values that it returns."""

    def __init__(self, values: Array, key: PRNGKeyArray) -> None:
        self._values, self._used = values, 0
        self.key = key  # For one large draw, such as an image of noise.

    @classmethod
    def batch(cls, key: PRNGKeyArray, count: int) -> "Draws":
        """Supplies for `count` examples, to be vmapped over."""
        keys = jax.random.split(key, count + 1)
        return cls(jax.random.uniform(keys[0], (count, _SUPPLY), minval=1e-6), keys[1:])

    def uniform(self, low: ArrayLike, high: ArrayLike, *shape: int) -> Array:
        start, self._used = self._used, self._used + math.prod(shape)
        return self._values[start : self._used].reshape(shape) * jnp.subtract(high, low) + low

    def log_uniform(self, low: ArrayLike, high: ArrayLike, *shape: int) -> Array:
        return jnp.exp(self.uniform(jnp.log(low), jnp.log(high), *shape))

    def normal(self, *shape: int) -> Array:
        return ndtri(self.uniform(0.001, 0.999, *shape))

    def chance(self, probability: ArrayLike, *shape: int) -> Array:
        return self.uniform(0, 1, *shape) < probability

    def tree_flatten(self) -> tuple[tuple[Array, Array], None]:
        return (self._values[..., self._used :] if self._used else self._values, self.key), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: tuple[Array, Array]) -> "Draws":
        return cls(*leaves)
