"""A map, its camera and its photo as a scene for a renderer, or the map alone."""

from everlight_jax.export.folder import REC709_ONLY, TARGETS, export
from everlight_jax.export.options import COLORSPACES, Options
from everlight_jax.export.scene import Shot

__all__ = ["COLORSPACES", "REC709_ONLY", "TARGETS", "Options", "Shot", "export"]
