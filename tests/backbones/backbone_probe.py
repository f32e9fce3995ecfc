"""The picture that the backbones are shown, and the few of their outputs that are stored."""

from pathlib import Path

import numpy as np

from everlight_jax.configs.base import get_config
from everlight_jax.io.backbones import Backbone

FIXTURE = Path(__file__).with_name("backbone_outputs.npz")
BASE = Backbone(*(get_config().predictor.model[key] for key in Backbone._fields))


def picture(height, width):
    """sRGB waves that differ by channel and axis, so that no transposition goes unnoticed."""
    y, x, channel = np.indices((height, width, 3))
    waves = np.sin(x * x / 400 + y / 9 + 2 * channel) * np.cos(y * y / 700 - channel * x / 31)
    return (0.5 + 0.5 * waves)[None].astype(np.float32)


def probe(features):
    """Sixty-four values spread over positions and channels, from the first to the last."""
    flat = np.asarray(features).reshape(-1)
    return flat[np.linspace(0, len(flat) - 1, 64).astype(int)]
