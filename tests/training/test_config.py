import jax.numpy as jnp
import pytest

from everlight_jax.configs.common import loop_config
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.training.config import ADJUSTABLE, NOT_NEGATIVE, POSITIVE, load_config
from everlight_jax.training.stage import update_ema, warmup_cosine
from tests.training import toy


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("steps=1e5", 100_000),
        ("steps = 1_000", 1000),
        ("minutes=3", 3.0),
        ("shard_state=true", True),
        ("shard_state=0", False),
        ("poisoned=[1, 2]", (1, 2)),
        ("poisoned=1,2", (1, 2)),
    ],
)
def test_a_setting_takes_the_type_of_its_key(setting, expected):
    value = load_config(toy.__file__, "predictor", [setting])[setting.split("=")[0].strip()]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stpes=3", "Did you mean steps"),
        ("model.widht=3", "Did you mean model.width"),
        ("steps", "KEY=VALUE"),
        ("steps=2.5", "a value like 12"),
        ("steps=many", "a value like 12"),
        ("shard_state=no", "a value like False"),
        ("log_every=0", "above zero"),
        ("minutes=nan", "zero or more"),
        ("seed=-1", "zero or more"),
    ],
)
def test_a_wrong_setting_is_refused(setting, message):
    with pytest.raises(UsageError, match=message):
        load_config(toy.__file__, "predictor", [setting])


def test_a_wrong_config_is_named(tmp_path):
    with pytest.raises(UsageError, match="no such config"):
        load_config("papr", "predictor")
    (tmp_path / "empty.py").touch()
    with pytest.raises(EverLightError, match="empty.py.*get_config"):
        load_config(str(tmp_path / "empty.py"), "predictor")


def test_every_loop_key_is_checked_and_only_six_define_a_run():
    keys = set(loop_config()) - {"fine_tuning"}
    assert keys - {"shard_state", "fixed"} == {*POSITIVE, *NOT_NEGATIVE}
    assert keys - ADJUSTABLE == {
        "batch_size",
        "seed",
        "panorama_height",
        "ema_half_life",
        "ramp_steps",
        "fixed",
    }


def test_the_average_forgets_its_start_and_then_keeps_its_half_life():
    config = loop_config(batch_size=10, ema_half_life=100.0)
    assert update_ema(jnp.float32(0), 1.0, 0, config) == pytest.approx(1, abs=1e-5)
    assert (1 - update_ema(jnp.float32(0), 1.0, 10**6, config)) ** 10 == pytest.approx(0.5, 1e-4)


@pytest.mark.parametrize("steps", [1, 5, 10_000])
def test_the_schedule_starts_above_zero_and_ends_at_its_floor(steps):
    schedule = warmup_cosine(1.0, steps)
    assert schedule(0) > 0
    assert schedule(min(200, steps // 10)) == pytest.approx(1)
    assert schedule(steps) == pytest.approx(0.02)


def test_fine_tuning_has_its_own_schedule_and_settings_still_win():
    scratch = load_config("paper", "generator")
    tuning = load_config("paper", "generator", ["log_every=7"], fine_tune=True)
    assert tuning.learning_rate == pytest.approx(0.1 * scratch.learning_rate)
    assert tuning.discriminator.learning_rate == scratch.discriminator.learning_rate
    assert (tuning.steps, tuning.ramp_steps, tuning.log_every) == (500, 50, 7)
    assert (scratch.steps, scratch.ramp_steps) == (800_000, 0)
    assert load_config("paper", "generator", ["learning_rate=0.5"], True).learning_rate == 0.5
