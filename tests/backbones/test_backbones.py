"""Our DINOv2 against outputs that record_backbones.py took from transformers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from everlight_jax.backbones.dinov2 import PATCH, Dinov2, convert_dinov2
from everlight_jax.io.backbones import DINOV2, read_backbone
from tests.backbones.backbone_probe import BASE, FIXTURE, picture, probe


@pytest.mark.parametrize(
    ("name", "backbone", "module", "grid", "dtype", "tolerance"),
    [
        ("small", DINOV2, Dinov2(), 16, np.float32, 1e-4),
        ("base", BASE, Dinov2(768, 10), 14, jnp.bfloat16, 0.03),
    ],
    ids=["small", "base as it is shipped"],
)
def test_every_block_matches_the_original(name, backbone, module, grid, dtype, tolerance):
    params = convert_dinov2(read_backbone(backbone), module.depth, grid, dtype)
    with jax.default_matmul_precision("highest"):
        blocks = jax.jit(module.apply)({"params": params}, picture(grid * PATCH, grid * PATCH))
    # Every patch attends to the class token, and so checks it too.
    for block, expected in zip(
        blocks[:, :, 1:], np.load(FIXTURE)[name][: module.depth], strict=True
    ):
        scale = np.abs(expected).max()
        assert scale > 0.1
        np.testing.assert_allclose(probe(block), expected, rtol=0, atol=tolerance * scale)
