"""The predictor's `Calibration`, from the descriptions of a few thousand views."""

import numpy as np

from everlight_jax.models.base.principal_axes import principal_axes


def calibration(
    tokens: np.ndarray, statistics: np.ndarray, components: int
) -> dict[str, np.ndarray]:
    """Each of the two vectors is scaled to a total variance of one, shared evenly by its values."""

    def scales(values: np.ndarray) -> np.ndarray:
        deviation = values.std(axis=0)
        return 1 / ((deviation + 0.01 * np.median(deviation) + 1e-6) * np.sqrt(len(deviation)))

    scaled = (tokens - tokens.mean(axis=0)) * scales(tokens)
    axes, variances = principal_axes(scaled, components)
    return {
        "mean": np.concatenate([tokens.mean(axis=0), statistics.mean(axis=0)]),
        "axes": scales(tokens)[:, None] * axes,
        "scales": scales(statistics),
        "variances": np.append(variances, np.full(statistics.shape[1], 1 / statistics.shape[1])),
    }
