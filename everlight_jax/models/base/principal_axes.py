"""Principal components on the host, for calibrating the predictor and a bank of guides."""

import numpy as np


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As columns, with their variances, by subspace iteration. Axes past the rank are zero."""
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], count), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    projected = centred @ axes
    variances, turn = np.linalg.eigh(projected.T @ projected / len(centred))
    variances, axes = np.maximum(variances[::-1], 0), (axes @ turn)[:, ::-1]
    missing = count - len(variances)
    axes = np.pad(axes * (variances > 1e-6 * variances[0]), ((0, 0), (0, missing)))
    return axes, np.pad(variances, (0, missing))
