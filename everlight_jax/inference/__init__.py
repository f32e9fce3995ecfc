"""From a photo's pixels to its maps, as pure functions."""
