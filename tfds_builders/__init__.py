"""TFDS builders for panorama datasets."""
