"""Our backbones against outputs that record_backbones.py took from transformers and timm."""

import jax
import numpy as np
import pytest

from everlight_jax.backbones.dinov2 import Dinov2, convert_dinov2
from everlight_jax.backbones.resnet import ResNet18, convert_resnet
from everlight_jax.io.backbones import DINOV2, RESNET18, read_backbone
from tests.backbones.backbone_probe import FIXTURE, picture, probe


@pytest.mark.parametrize(
    ("name", "backbone", "module", "convert", "size"),
    [
        ("dinov2", DINOV2, Dinov2(), convert_dinov2, (224, 224)),
        ("resnet", RESNET18, ResNet18(), convert_resnet, (64, 96)),
    ],
    ids=["dinov2", "resnet"],
)
def test_every_layer_matches_the_original(name, backbone, module, convert, size):
    params = convert(read_backbone(backbone))
    with jax.default_matmul_precision("highest"):
        layers = jax.jit(module.apply)({"params": params}, picture(*size))
    if name == "dinov2":
        layers = layers[:, :, 1:]  # Every patch attends to the class token, and so checks it too.
    for layer, expected in zip(layers, np.load(FIXTURE)[name], strict=True):
        scale = np.abs(expected).max()
        assert scale > 0.1
        np.testing.assert_allclose(probe(layer), expected, rtol=0, atol=1e-4 * scale)
