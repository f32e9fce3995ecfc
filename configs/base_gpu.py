"""`base` at full size: a 256×512 generator that invents its own detail, and more of everything.

    for stage in predictor generator; do
        everlight train $stage --config base_gpu --data data/ --workdir run/ --platform gpu &
    done; wait

Both stages stop within 19 minutes, compilation included. They have taken steps on a CPU only, so
the step counts are a guess at what an H100 does in that time, and there is no score to expect.
"""

from ml_collections import ConfigDict

from everlight_jax.configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    loop = {"minutes": 19.0, "ema_half_life": 10_000.0, "log_every": 100, "save_every": 2_000}
    config.predictor.update(loop, steps=2_000, batch_size=96, learning_rate=8e-4)
    config.predictor.augment.update(props=0.3, staged=0.2)

    generator = config.generator
    generator.update(loop, steps=40_000, validate_every=1_000)
    generator.update(batch_size=32, views_per_panorama=1, panorama_height=512)
    generator.discriminator.channels = (128,)
    generator.discriminator.weights.update(pixels=8.0)
    generator.model.update(height=256, patch=2, code_size=256, echo=False)
    generator.model.channels = (64, 96, 128, 192, 256, 256)
    generator.model.light_channels = (8, 16, 32, 64, 64, 64)
    return config
