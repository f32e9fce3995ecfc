"""The paper's Table 3: its generator without the light encoder. Lights are only composited.

    everlight train generator --config ablation --data DATA --workdir WORK

Any config does the same with `--set model.light_encoder=false`.
"""

from ml_collections import ConfigDict

from everlight_jax.configs import paper


def get_config() -> ConfigDict:
    config = paper.get_config()
    config.generator.model.light_encoder = False
    return config
