"""From the primaries that a file declares to Rec.709."""

from collections.abc import Sequence

import numpy as np

# The x and y of red, green, blue and white, in the order of EXR's `chromaticities`.
REC709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
DISPLAY_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.3127, 0.3290)
REC2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
ACESCG = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)
ACES_AP0 = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)
ADOBE_RGB = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, 0.3127, 0.3290)
XYZ = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)
# By their numbers in ITU-T H.273.
CODED = {
    **dict.fromkeys((0, 1, 2), REC709),
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, 0.310, 0.316),
    5: (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, 0.3127, 0.3290),
    **dict.fromkeys((6, 7), (0.630, 0.340, 0.310, 0.595, 0.155, 0.070, 0.3127, 0.3290)),
    9: REC2020,
    10: XYZ,
    11: (*DISPLAY_P3[:6], 0.314, 0.351),
    12: DISPLAY_P3,
}
ICC_WHITE = np.array([0.9642, 1.0, 0.8249])  # D50, in XYZ.
BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def rec709_from(chromaticities: Sequence[float]) -> np.ndarray:
    """The 3×3 matrix that converts a column of linear RGB. The file's white stays white."""
    source = _xyz_from_rgb(chromaticities)
    # An XYZ file holds absolute colours: its "white" of (⅓, ⅓) only fixes the scale of the axes.
    is_absolute = np.allclose(source, np.eye(3), atol=5e-3)
    return _rec709_from_xyz(source, None if is_absolute else source.sum(axis=1))


def are_sound(chromaticities: Sequence[float]) -> bool:
    if len(chromaticities) != 8 or not np.isfinite(chromaticities).all():
        return False
    corners = np.column_stack([np.reshape(chromaticities[:6], (3, 2)), np.ones(3)])
    return abs(np.linalg.det(corners)) > 1e-3 and chromaticities[7] > 0


def _rec709_from_xyz(source: np.ndarray, white: np.ndarray | None) -> np.ndarray:
    target = _xyz_from_rgb(REC709)
    if white is not None:
        gain = (BRADFORD @ target.sum(axis=1)) / (BRADFORD @ white)
        source = np.linalg.solve(BRADFORD, gain[:, None] * BRADFORD @ source)
    return np.linalg.solve(target, source).astype(np.float32)


def _xyz_from_rgb(chromaticities: Sequence[float]) -> np.ndarray:
    x, y = np.reshape(chromaticities, (4, 2)).T
    points = np.stack([x, y, 1 - x - y])
    primaries, white = points[:, :3], points[:, 3] / y[3]
    return primaries * np.linalg.solve(primaries, white)


REC709_FROM_D50 = _rec709_from_xyz(np.eye(3), ICC_WHITE)
