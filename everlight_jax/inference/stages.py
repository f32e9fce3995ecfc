"""From a stage's stored config to the object that runs it.

The config's `kind` names the class, and the rest holds the architecture and every setting that
shapes a map. A config without a kind is from before release 0.3.0.
"""

import importlib
from collections.abc import Mapping
from typing import Any

from everlight_jax.errors import EverLightError
from everlight_jax.inference.types import GeneratorStage, Params, PredictorStage
from everlight_jax.io.weights import Weights

# Each class has `from_config`. Its module is imported only for weights that need it.
KINDS = {
    ("predictor", "paper"): ("inference.paper", "PaperPredictor"),
    ("generator", "paper"): ("inference.paper", "PaperGenerator"),
    ("predictor", "base"): ("inference.base.predictor", "BasePredictor"),
    ("generator", "base"): ("inference.base.generator", "BaseGenerator"),
    ("predictor", None): ("legacy.stages", "LegacyPredictor"),
    ("generator", None): ("legacy.stages", "LegacyGenerator"),
}


def build_stage(name: str, config: Mapping[str, Any]) -> Any:
    module, class_name = KINDS[name, config.get("kind")]
    stage = getattr(importlib.import_module(f"everlight_jax.{module}"), class_name)
    return stage.from_config(config)


def load_stages(weights: Weights) -> tuple[PredictorStage, GeneratorStage, Params]:
    """The two stages, which may be of different kinds, and the parameters that the file holds."""
    stages = {name: weights.require(name) for name in ("predictor", "generator")}
    configs = {name: stage.config for name, stage in stages.items()}
    if "kind" not in configs["predictor"]:
        from everlight_jax.legacy.stages import gather

        configs["predictor"], stages = gather(weights.stages)
    try:
        predictor, generator = (build_stage(name, config) for name, config in configs.items())
    except (KeyError, TypeError) as error:
        raise EverLightError(
            f"{weights.path}: describes networks that this release does not have ({error}). "
            "Upgrade everlight-jax."
        ) from error
    return predictor, generator, {name: stage.params for name, stage in stages.items()}
