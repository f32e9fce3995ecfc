"""A result, its folder and its preview."""
