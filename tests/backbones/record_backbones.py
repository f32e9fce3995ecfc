"""Record the published backbones' outputs for test_backbones.py, with their own library.

pip install torch transformers
python -m tests.backbones.record_backbones
"""

import numpy as np
import torch
import transformers

from everlight_jax.io.backbones import DINOV2
from tests.backbones.backbone_probe import BASE, FIXTURE, picture, probe


@torch.no_grad()
def patches(backbone, size):
    pixels = (picture(size, size) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    model = transformers.AutoModel.from_pretrained(backbone.repository, revision=backbone.revision)
    output = model.eval()(
        torch.from_numpy(pixels).float().permute(0, 3, 1, 2), output_hidden_states=True
    )
    return [probe(state[:, 1:]) for state in output.hidden_states[1:]]


if __name__ == "__main__":
    np.savez(FIXTURE, small=patches(DINOV2, 224), base=patches(BASE, 196))
