"""What a long run keeps, and how it starts when it fine-tunes."""

import jax
import jax.numpy as jnp
import numpy as np

from everlight_jax.cli import main
from everlight_jax.io import weights as weights_files
from everlight_jax.io.weights import load_weights
from everlight_jax.training import exports, stages
from everlight_jax.training.config import load_config
from everlight_jax.training.exports import LATEST, WeightsWriter
from everlight_jax.training.loop import train
from tests.training import toy
from tests.training.runs import lines, saved_steps


class Collapsing(toy.ToyStage):
    """Its "loss" keeps falling, while the score that counts is best at step 6."""

    best_by = ("absent", "pooled", "loss")

    def validate(self, state, frozen, batch, key):
        distance = jnp.full(len(batch.threshold), jnp.abs(state["count"] - 6.0))
        return {"loss": -state["count"], "distance": distance}, batch.radiance[0]

    def summarize(self, arrays):
        return {"pooled": arrays["distance"].sum()}


def first_layer(path):
    return load_weights(path).require("predictor").params["first"]


def test_a_collapse_leaves_the_best_step_and_the_snapshots_across_a_resume(dataset, tmp_path):
    def run(steps):
        settings = [f"steps={steps}", "validate_every=3", "snapshot_every=10", "keep_checkpoints=1"]
        config = load_config(toy.__file__, "predictor", settings)
        return train("predictor", Collapsing(config), config, dataset, tmp_path, jax.devices()[:1])

    at_six = first_layer(run(6).weights)
    outcome = run(24)
    assert (outcome.best.step, outcome.best.name) == (6, "pooled")
    assert lines(tmp_path, "validation.jsonl")[-1] == {"step": 24, "loss": -24, "pooled": 18 * 16}
    assert saved_steps(tmp_path) == [6, 10, 20, 24]
    folder = tmp_path / "predictor"
    np.testing.assert_array_equal(first_layer(folder / "best.safetensors"), at_six)
    layers = [at_six, *map(first_layer, sorted(folder.glob("snapshots/*")))]
    layers.append(first_layer(outcome.weights))
    assert len({layer.tobytes() for layer in layers}) == len(layers) == 4


def test_init_eases_in_and_scores_its_start(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "make_stage", lambda name, config: toy.ToyStage(config))
    command = ["train", "predictor", "--config", toy.__file__, "--data", str(dataset)]
    assert main([*command, f"--workdir={tmp_path / 'a'}", "--set=validate_every=0"]) == 0
    start, tuned = tmp_path / "a" / "weights.safetensors", tmp_path / "b"
    command += [f"--workdir={tuned}", f"--init={start}", "--set=fixed=first"]
    for steps in (1, 2):  # The second resumes.
        assert main([*command, f"--set=steps={steps}"]) == 0
    np.testing.assert_array_equal(first_layer(start), first_layer(tuned / "weights.safetensors"))
    assert [line["step"] for line in lines(tuned, "validation.jsonl")] == [0, 1, 2]
    kernels = [
        load_weights(path).require("predictor").params["last"]["kernel"]
        for path in (start, tuned / "weights.safetensors")
    ]
    # The toy's Adam moves a value by about 0.01 a step, and the ramp lets 1/50 and 2/50 through.
    assert 0 < np.abs(kernels[1] - kernels[0]).max() < 1.1 * 0.01 * 3 / 50


def test_stages_that_write_at_once_lose_nothing(tmp_path, monkeypatch):
    slow, quick = (WeightsWriter(tmp_path, name, {}) for name in ("predictor", "generator"))
    overtaken = []

    def save(path, stages):
        if path == slow.path and not overtaken:  # After the slow one has read, before it writes.
            overtaken.append(True)
            quick.write({"value": np.float32([2])}, [LATEST])
            quick.wait()
        weights_files.save_weights(path, stages)

    monkeypatch.setattr(exports, "save_weights", save)
    slow.write({"value": np.float32([1])}, [LATEST])
    slow.close()
    merged = load_weights(slow.path).stages
    values = {name: stage.params["value"].item() for name, stage in merged.items()}
    assert values == {"predictor": 1, "generator": 2}
