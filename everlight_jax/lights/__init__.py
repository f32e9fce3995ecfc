"""Spherical gaussian lights: rendering, fitting and editing. Pure JAX."""
