"""The stages by name. Each is imported only when it is trained."""

from ml_collections import ConfigDict

from everlight_jax.errors import UsageError
from everlight_jax.training.stage import Stage


def make_stage(name: str, config: ConfigDict) -> Stage:
    if name == "predictor":
        from everlight_jax.training.predictor import PredictorStage

        return PredictorStage(config)
    if name == "meter":
        from everlight_jax.training.meter import MeterStage

        return MeterStage(config)
    if name == "generator":
        from everlight_jax.training.generator import GeneratorStage

        return GeneratorStage(config)
    if name == "lifter":
        from everlight_jax.training.lifter import LifterStage

        return LifterStage(config)
    raise UsageError(f"{name}: no such stage. Give predictor, meter, generator or lifter.")
