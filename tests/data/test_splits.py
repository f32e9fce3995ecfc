from pathlib import Path

import pytest

from everlight_jax.data.splits import assign_splits
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.panorama_folders import PanoramaEntry

SHARES = {"val": 0.2, "test": 0.1}


def entry(name, split="", location=None):
    return PanoramaEntry(Path(f"/maps/{name}.exr"), name, split, location or name, "")


def by_name(entries, shares=SHARES, **lists):
    splits = assign_splits(entries, shares, lists)
    return {each.name: split for split, members in splits.items() for each in members}


def test_locations_stay_whole_and_more_files_move_none():
    entries = [entry(f"{place}-{n}", location=str(place)) for place in range(1000) for n in (0, 1)]
    splits = by_name(entries)
    assert all(splits[f"{place}-0"] == splits[f"{place}-1"] for place in range(1000))
    for name, share in SHARES.items():
        assert list(splits.values()).count(name) / 2000 == pytest.approx(share, abs=0.03)
    assert by_name(entries[:100]).items() <= splits.items()


def test_labels_win_and_spread_to_their_location():
    entries = [entry("a", "train"), entry("b", "validation", "yard"), entry("c", "", "yard")]
    assert by_name(entries, {"val": 0.99}) == {"a": "train", "b": "val", "c": "val"}


def test_something_is_always_left_to_train_on():
    assert by_name([entry("a")], {"val": 0.999}) == {"a": "train"}
    with pytest.raises(UsageError, match="less than 1"):
        by_name([entry("a")], {"val": 0.5, "test": 0.5})


def test_a_list_overrides_the_manifest_as_windows_saves_it(tmp_path):
    entries = [entry(name, "train") for name in ("in/a", "out/a", "b", "c")]
    path = tmp_path / "list.txt"
    path.write_bytes(b'\xef\xbb\xbf"out\\a.exr"\r\n\r\n b \r\n')
    assert by_name(entries, test=path) == {
        **dict.fromkeys(("out/a", "b"), "test"),
        **dict.fromkeys(("in/a", "c"), "train"),
    }
    with pytest.raises(EverLightError, match="also listed for test"):
        by_name(entries, test=path, val=path)
    for line, count in (("a", 2), ("d", 0)):
        path.write_text(line)
        with pytest.raises(EverLightError, match=f"line 1: '{line}' matches {count}"):
            by_name(entries, test=path)


@pytest.mark.parametrize("label", ["trian", "tset", "vla", "tests", "validaton", "trainig"])
def test_a_misspelt_split_stops_the_build(label):
    with pytest.raises(EverLightError, match=f"a.exr: its split '{label}' looks like a slip"):
        by_name([entry("a", label), entry("b", "train")])


@pytest.mark.parametrize("label", ["skies", "test2", "val_indoor", "eval", "unused"])
def test_another_word_is_a_split_of_its_own(label):
    assert by_name([entry("a", label), entry("b", "train")])["a"] == label


def test_a_folder_named_for_a_split_labels_what_nothing_else_does():
    entries = [entry("Test/a"), entry("x/validation/b"), entry("test/c", "train"), entry("test")]
    expected = {"Test/a": "test", "x/validation/b": "val", "test/c": "train", "test": "train"}
    assert by_name(entries, {}) == expected


def test_an_unlabelled_file_of_a_partly_held_out_location_is_held_out():
    entries = [entry("a", "test", "yard"), entry("b", "train", "yard"), entry("c", "", "yard")]
    assert by_name(entries)["c"] == "test"
