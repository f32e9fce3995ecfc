"""Record the published backbones' outputs for test_backbones.py, with their own libraries.

pip install torch transformers timm
python -m tests.backbones.record_backbones
"""

import numpy as np
import timm
import torch
import transformers

from everlight_jax.io.backbones import DINOV2, RESNET18
from tests.backbones.backbone_probe import FIXTURE, picture, probe


def normalized(height, width):
    mean, deviation = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    pixels = (picture(height, width) - mean) / deviation
    return torch.from_numpy(pixels).float().permute(0, 3, 1, 2)


@torch.no_grad()
def main():
    dinov2 = transformers.AutoModel.from_pretrained(DINOV2.repository, revision=DINOV2.revision)
    states = dinov2.eval()(normalized(224, 224), output_hidden_states=True).hidden_states
    resnet = timm.create_model(
        f"hf_hub:{RESNET18.repository}@{RESNET18.revision}",
        pretrained=True,
        features_only=True,
        out_indices=(1, 2, 3),
    )
    stages = resnet.eval()(normalized(64, 96))
    np.savez(
        FIXTURE,
        dinov2=[probe(state[:, 1:]) for state in states[1:]],
        resnet=[probe(stage.permute(0, 2, 3, 1)) for stage in stages],
    )


if __name__ == "__main__":
    main()
