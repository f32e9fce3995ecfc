"""Synthetic panoramas, made with NumPy alone."""

import numpy as np


def texel_directions(height):
    theta = np.pi * (np.arange(height)[:, None] + 0.5) / height
    phi = np.pi * ((np.arange(2 * height)[None] + 0.5) / height - 1)
    axes = np.sin(theta) * np.sin(phi), np.cos(theta), -np.sin(theta) * np.cos(phi)
    return np.stack(np.broadcast_arrays(*axes), axis=-1)


def synthetic_panorama(height=64, seed=0, sunny=True):
    """A blue sky over patchy ground, lit by a sun or by two broad lamps."""
    random = np.random.default_rng(seed)
    grid = texel_directions(height)
    patches = np.exp(0.3 * np.sin(grid @ random.normal(0, 4, (3, 5))).sum(-1, keepdims=True))
    ground, sky = random.uniform(0.05, 0.3, 3), random.uniform(0.7, 1.3, 3) * [0.4, 0.55, 0.9]
    envmap = np.where(grid[..., 1:2] > 0, sky * patches**0.3, ground * patches)
    for sigma, flux in [(0.6 * np.pi / height, 8.0)] if sunny else [(0.15, 1.5), (0.1, 0.8)]:
        azimuth, elevation = random.uniform(-np.pi, np.pi), random.uniform(0.4, 1.0)
        centre = [np.sin(azimuth), np.tan(elevation), -np.cos(azimuth)] * np.cos([elevation])
        lobe = np.exp((grid @ centre - 1) / sigma**2)[..., None]
        envmap = envmap + flux * lobe / (2 * np.pi * sigma**2) * [1.0, 0.95, 0.85]
    return envmap.astype(np.float32)


def floor_light(envmap):
    """The irradiance of a floor, averaged over the channels."""
    theta = np.pi * (np.arange(len(envmap)) + 0.5) / len(envmap)
    weights = np.maximum(np.sin(2 * theta), 0)
    return np.pi * float(np.average(np.mean(envmap, axis=(1, 2)), weights=weights))
