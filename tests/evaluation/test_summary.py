import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everlight_jax.evaluation.baselines import TINTED_MEAN
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.evaluation.summary import split_groups, summarize, weighted_statistic


@given(st.lists(st.tuples(st.floats(-9, 9), st.integers(0, 3)), max_size=9))
def test_weighted_statistics_are_those_of_repeated_values(pairs):
    values, counts = map(np.array, zip(*pairs, (0.5, 1), strict=True))
    for name, plain in {"median": np.median, "mean": np.mean}.items():
        found = weighted_statistic(values, counts[None], name)[0]
        assert found == pytest.approx(plain(np.repeat(values, counts)))


def cell(values, repeats=1):
    scores = [
        {"mine": {"relative_si_rmse": value}, TINTED_MEAN: {"relative_si_rmse": 2 * value}}
        for value in values
    ]
    rows = [{"location": str(i), "scores": each} for i, each in enumerate(scores)] * repeats
    return summarize(rows, OURS, seed=0)["methods"]["mine"]["relative_si_rmse"]


def test_the_interval_is_that_of_order_statistics():
    # The median of 101 draws lies within 1.96 × √101 / 2 ≈ 10 ranks of the middle.
    found = cell(np.arange(1.0, 102))
    assert found["value"] == 51
    assert (found["low"], found["high"]) == pytest.approx((41, 61), abs=1.5)


def test_more_crops_of_the_same_scenes_do_not_narrow_it():
    once, often = cell(np.arange(1.0, 20)), cell(np.arange(1.0, 20), repeats=10)
    assert (once["low"], once["high"]) == (often["low"], often["high"])


def test_a_ratio_is_resampled_in_pairs():
    assert cell(np.arange(1.0, 20))["ratio"] == {"value": 0.5, "low": 0.5, "high": 0.5}


def test_one_scene_has_no_interval():
    assert cell([3.0], repeats=5)["low"] is None


def test_no_crop_is_left_out_of_the_groups():
    rows = [{"environment": label} for label in ("", "outdoor", "indoor", "indoor")]
    sizes = {name: len(group) for name, group in split_groups(rows).items()}
    assert sizes == {"indoor": 2, "outdoor": 1, "unlabelled": 1, "all": 4}
