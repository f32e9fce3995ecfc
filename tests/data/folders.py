"""Small folders of panoramas that are unlike each other, and datasets built from them."""

import numpy as np

from everlight_jax.io.hdr import write_hdr
from everlight_jax.tfds_builders.folder import PanoramaFolder
from everlight_jax.tfds_builders.folder_shards import Recipe

HEIGHT = 32


def textured(seed, height=HEIGHT):
    """Smooth random blotches, with a sun past the range of half floats."""
    random = np.random.default_rng(seed)
    v, u = (np.mgrid[:height, : 2 * height] + 0.5) * np.pi / height
    waves = sum(
        random.normal() / across * np.cos(across * u + random.uniform(0, 7)) * np.cos(down * v)
        for across in range(1, 7)
        for down in range(6)
    )
    radiance = np.exp(0.3 * waves)[..., None] * random.uniform(0.5, 2, 3)
    radiance[height // 4, random.integers(2 * height)] = 2e5
    return radiance.astype(np.float32)


def write_folder(folder, rows):
    """Writes a panorama and a manifest line for each (name, split, location, environment)."""
    for seed, (name, *_) in enumerate(rows):
        write_hdr(folder / f"{name}.exr", textured(seed))
    lines = [",".join((f"{name}.exr", *labels)) for name, *labels in rows]
    (folder / "manifest.csv").write_text("\n".join(["file,split,location,environment", *lines]))
    return folder


def build(folder, out, beam=None, **options):
    return PanoramaFolder(folder, data_dir=out, recipe=Recipe(HEIGHT), **options).build(beam)


# One location has four files, and five have one each.
ROWS = [
    *[(f"studio{n}", "train", "studio", "indoor") for n in range(4)],
    *[(f"field{n}", "train", f"field{n}", "outdoor") for n in range(5)],
    *[(f"yard{n}", "val", f"yard{n}", "") for n in range(2)],
    ("secret", "test", "secret", "outdoor"),
]
