"""A map, its camera and its photo as a scene that Blender, Mitsuba or three.js opens."""

from everlight_jax.export.folder import TARGETS, export
from everlight_jax.export.scene import Options, Shot

__all__ = ["TARGETS", "Options", "Shot", "export"]
