"""Test scenes lit by a map, through precomputed light transport. Pure JAX."""
