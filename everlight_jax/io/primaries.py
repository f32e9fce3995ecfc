"""From the primaries that a file declares to Rec.709."""

from collections.abc import Sequence

import numpy as np

# The x and y of red, green, blue and white, in the order of EXR's `chromaticities`.
REC709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
DISPLAY_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.3127, 0.3290)
REC2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
ACESCG = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)
BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def rec709_from(chromaticities: Sequence[float]) -> np.ndarray:
    """The 3×3 matrix that converts a column of linear RGB. The file's white stays white."""
    source, target = _xyz_from_rgb(chromaticities), _xyz_from_rgb(REC709)
    # An XYZ file holds absolute colours: its "white" of (⅓, ⅓) only fixes the scale of the axes.
    if not np.allclose(source, np.eye(3), atol=1e-3):
        gain = (BRADFORD @ target.sum(axis=1)) / (BRADFORD @ source.sum(axis=1))
        source = np.linalg.solve(BRADFORD, gain[:, None] * BRADFORD @ source)
    return np.linalg.solve(target, source).astype(np.float32)


def _xyz_from_rgb(chromaticities: Sequence[float]) -> np.ndarray:
    x, y = np.reshape(chromaticities, (4, 2)).T
    points = np.stack([x, y, 1 - x - y])
    primaries, white = points[:, :3], points[:, 3] / y[3]
    return primaries * np.linalg.solve(primaries, white)
