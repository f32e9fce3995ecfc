"""`paper`, shrunk until it trains in seconds on a CPU with no download. It learns nothing useful.

everlight train generator --config smoke --data DATA --workdir WORK
"""

from ml_collections import ConfigDict

from everlight_jax.configs import paper
from everlight_jax.configs.lifter import lifter_config


def get_config() -> ConfigDict:
    config = paper.get_config().unlock()
    loop = {"steps": 8, "batch_size": 4, "panorama_height": 32, "validation_batches": 1}
    loop |= {"log_every": 2, "save_every": 4, "validate_every": 8}
    config.predictor.update(loop, blur_exponents=(1, 10))
    config.predictor.model.update(height=32, channels=(4, 4, 8, 8, 8, 8))
    config.predictor.model.spill.update(height=32)
    config.generator.update(loop, validate_kid=False)
    config.generator.discriminator.update(channels=(8, 8, 8), r1_every=4)
    config.generator.model.update(height=16, channels=(8, 8, 8), light_channels=(4, 4, 4))
    config.generator.model.update(code_size=16, light_code_size=8, latent_size=8, mapper_layers=2)
    config.lifter = lifter_config(smoke=True)
    return config.lock()
