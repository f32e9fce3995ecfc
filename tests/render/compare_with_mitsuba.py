"""Prints the nine-sphere renderer's error on each panorama of a folder.

python -m tests.render.compare_with_mitsuba FOLDER
"""

import sys

import jax

from everlight_jax.io.panoramas import list_panoramas, read_panorama
from everlight_jax.render.nine_spheres import precompute_transport, render_nine_spheres
from everlight_jax.render.sources import split_sources
from tests.render import oracle

if __name__ == "__main__":
    render, split = jax.jit(render_nine_spheres), jax.jit(jax.vmap(split_sources))
    for entry in list_panoramas(sys.argv[1]):
        envmap = read_panorama(entry.path, 512).radiance
        traced = [oracle.nine_spheres(envmap, 256, 25, seed) for seed in (0, 1)]
        image = jax.device_get(render(precompute_transport(), split(envmap[None])))[0]
        print(f"{entry.name}: {oracle.relative_rms(image, *traced):.1%}", flush=True)
