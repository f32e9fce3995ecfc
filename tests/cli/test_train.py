"""Wrong calls of `everlight train`. Runs that succeed are in tests/training."""

import pytest

from everlight_jax.cli import dataset, main
from everlight_jax.errors import UsageError
from everlight_jax.training.sharding import Layout


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 1, "holds no dataset"),
        (["--platform=tpu"], 1, "finds no tpu device"),
        (["--set=stpes=1"], 2, "Did you mean steps"),
        (["--config=large"], 2, "no such config"),
        (["--init=missing.safetensors"], 1, "no such file"),
        (["--data=s3://bucket/data"], 2, "only gs://"),
        (["--processes=2"], 2, "go together"),
        (["--coordinator=localhost", "--processes=2", "--process-id=0"], 2, "HOST:PORT"),
    ],
)
def test_a_wrong_call_is_one_line_before_any_work(options, status, message, tmp_path, capsys):
    places = ["--data", str(tmp_path), "--workdir", str(tmp_path / "run")]
    assert main(["train", "predictor", "--config=smoke", *places, *options]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_an_indivisible_batch_is_refused_with_one_that_would_do():
    with pytest.raises(UsageError, match="32 does not divide among 6 devices.*batch_size=36"):
        Layout([object()] * 6, 32, shard_state=False)


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr(dataset, "TRAIN_EXTRA", ("not_installed",))
    assert main(["train", "predictor", "--config=smoke"]) == 1
    assert "pip install '.[train]'" in capsys.readouterr().err
