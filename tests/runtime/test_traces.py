import jax
import numpy as np
import pytest

from everlight_jax.runtime import traces


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls a new `LastingJit` each time, as a new process would, and says whether it traced."""
    monkeypatch.setattr(traces, "_folder", lambda: tmp_path / "traces")

    def call(factor=2, size=3):
        traced = []

        def scale(factor, tree):
            traced.append(True)
            return {"scaled": tree["x"] * factor}

        output = traces.LastingJit(scale, {"scaled": 0})(factor, {"x": np.ones(size, np.float32)})
        np.testing.assert_array_equal(output["scaled"], np.full(size, factor))
        return bool(traced)

    return call


def test_a_trace_is_reused_only_for_the_same_arguments_code_and_settings(run, monkeypatch):
    assert run() and not run()
    assert run(factor=3) and run(size=4)
    with jax.default_matmul_precision("bfloat16"):
        assert run()
    monkeypatch.setattr(traces, "_SOURCE_HASH", "another release")
    assert run()


def test_a_damaged_trace_is_made_again(run, tmp_path):
    run()
    (path,) = (tmp_path / "traces").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert run() and not run()


def test_a_cache_that_cannot_be_written_does_no_harm(run, tmp_path):
    (tmp_path / "traces").touch()
    assert run() and run()
