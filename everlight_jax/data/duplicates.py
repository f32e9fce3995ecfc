"""Finding panoramas that repeat each other, whatever their exposure, size, heading or mirroring."""

import numpy as np
from jaxtyping import Complex, Float

ROWS, FREQUENCIES = 16, 12
# The correlation of log brightness above which two panoramas count as one.
SAME = 0.97
ORDERS, NEIGHBOURS, CHUNK = 12, 8, 4096


def fingerprint(log_radiance: Float[np.ndarray, "H W 3"]) -> Complex[np.ndarray, "R F"]:
    """The low frequencies along bands of latitude, at unit norm. Turning changes only phases."""
    brightness = log_radiance[..., 1].astype(np.float32)
    # Lights and black holes would outweigh the rest, and differ between an HDR file and its JPEG.
    brightness = np.clip(brightness, *np.percentile(brightness[::2, ::2], [10, 95]))
    bands = np.stack([band.mean(axis=0) for band in np.array_split(brightness, ROWS)])
    # Without the bands' means, which say only that skies are brighter than the ground.
    spectrum = np.fft.rfft(bands, norm="forward")[:, 1 : FREQUENCIES + 1]
    return (spectrum / max(np.linalg.norm(spectrum), 1e-3)).astype(np.complex64)


def near_duplicates(prints: Complex[np.ndarray, "N R F"]) -> list[tuple[int, int]]:
    """Pairs of indices, lower first, in N log N time.

    Each panorama is compared with its neighbours in several orders. An order sorts by the signs
    of random projections of the magnitudes, which near-duplicates share.
    """
    magnitudes = np.abs(prints).reshape(len(prints), -1)
    centred = magnitudes - magnitudes.mean(axis=0)
    random = np.random.default_rng(0)
    pairs = set()
    for _ in range(ORDERS):
        planes = random.standard_normal((centred.shape[1], 48), np.float32)
        order = np.argsort((centred @ planes > 0) @ (1 << np.arange(48)), kind="stable")
        ordered = magnitudes[order]
        for gap in range(1, NEIGHBOURS + 1):
            # The correlation of magnitudes bounds the true one, and costs far less.
            close = np.flatnonzero(np.einsum("nd,nd->n", ordered[:-gap], ordered[gap:]) > SAME)
            for start in range(0, len(close), CHUNK):
                chunk = close[start : start + CHUNK]
                found = np.sort([order[chunk], order[chunk + gap]], axis=0)
                same = correlation(prints[found[0]], prints[found[1]]) > SAME
                pairs.update(zip(*found[:, same].tolist(), strict=True))
    return sorted(pairs)


def correlation(a: np.ndarray, b: np.ndarray) -> Float[np.ndarray, " *b"]:
    """Between fingerprints, at the heading and mirroring that suit them best."""
    turns = np.exp(1j * np.outer(np.arange(1, FREQUENCIES + 1), np.linspace(0, 2 * np.pi, 256)))
    products = np.stack([(a * b.conj()).sum(axis=-2), (a * b).sum(axis=-2)])
    return (products @ turns.astype(np.complex64)).real.max(axis=(0, -1))
