"""The stages of `base`."""
