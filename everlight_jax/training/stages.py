"""The stages by name and kind. Each is imported only when it is trained."""

from ml_collections import ConfigDict

from everlight_jax.errors import UsageError
from everlight_jax.training.stage import Stage


def make_stage(name: str, config: ConfigDict) -> Stage:
    is_base = config.model.get("kind") == "base"
    if name == "predictor" and is_base:
        from everlight_jax.training.base.predictor import CachedPredictorStage

        return CachedPredictorStage(config)
    if name == "predictor":
        from everlight_jax.training.predictor import PredictorStage

        return PredictorStage(config)
    if name == "generator" and is_base:
        from everlight_jax.training.base.generator import GuidedGeneratorStage

        return GuidedGeneratorStage(config)
    if name == "generator":
        from everlight_jax.training.generator import GeneratorStage

        return GeneratorStage(config)
    if name == "lifter":
        from everlight_jax.training.lifter import LifterStage

        return LifterStage(config)
    raise UsageError(f"{name}: no such stage. Give predictor, generator or lifter.")
