"""The name under which the predictor's training still finds the sun."""

from everlight_jax.legacy.placement import sun_direction

__all__ = ["sun_direction"]
