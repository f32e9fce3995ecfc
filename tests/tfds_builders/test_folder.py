import shutil
from contextlib import nullcontext

import jax
import numpy as np
import pytest
import tensorflow_datasets as tfds

from everlight_jax.cli import main
from everlight_jax.data.dataset import open_splits
from everlight_jax.data.records import find_dataset
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.sphere import flux
from everlight_jax.io.hdr import write_hdr
from tests.data.folders import HEIGHT, ROWS, build, textured, write_folder


def test_records_hold_the_panorama_its_lights_and_its_labels(tmp_path):
    index = build(write_folder(tmp_path / "maps", ROWS), tmp_path / "data")
    sizes = {name: len(items) for name, items in index.splits.items()}
    assert sizes == {"train": 9, "val": 2, "test": 1}
    training, validation = open_splits(tmp_path / "data")
    seeds = {row[0]: seed for seed, row in enumerate(ROWS)}
    for number, item in enumerate(training.items):
        stored, original = training[number], textured(seeds[item.name])
        np.testing.assert_allclose(stored.radiance, original, rtol=0.004)
        total = flux(np.minimum(original, stored.threshold)) + stored.lights.flux.sum(axis=0)
        np.testing.assert_allclose(total, flux(original), rtol=0.02)
        assert stored.outdoor == item.name.startswith("field") and not stored.lifted
    assert validation[0].outdoor == -1
    records = tfds.builder_from_directory(find_dataset(tmp_path / "data")).as_data_source("test")
    assert [record["name"] for record in records] == [b"secret"]


def test_bad_files_are_reported_and_the_rest_keep_their_places(tmp_path, capsys):
    folder = tmp_path / "maps"
    write_hdr(folder / "x.exr", textured(0))
    write_hdr(folder / "deep" / "y.hdr", textured(1, height=2 * HEIGHT))
    write_hdr(folder / "black.exr", 0 * textured(0))
    write_hdr(folder / "square.exr", textured(0)[:, :HEIGHT])
    for number in range(5):  # Enough to leave a whole shard empty.
        (folder / f"a{number}.exr").write_text("not an image")
    options = ["--out", str(tmp_path / "data"), f"--height={HEIGHT}", "--val=0"]
    assert main(["dataset", "build", str(folder), *options]) == 0
    printed = capsys.readouterr()
    assert printed.err.count("skipped: ") == 7 and "train: 2 panoramas" in printed.out
    training, _ = open_splits(tmp_path / "data")
    assert [item.name for item in training.items] == ["deep/y", "x"]
    np.testing.assert_allclose(training[1].radiance, textured(0), rtol=0.004)


def test_a_copy_of_a_held_out_panorama_is_never_trained_on(tmp_path):
    folder = write_folder(tmp_path / "maps", [("a", "test", "a", ""), ("b", "train", "b", "")])
    write_hdr(folder / "copy.hdr", np.roll(4 * textured(0), 9, axis=1))
    index = build(folder, tmp_path / "data")
    assert index.duplicates == [["a", "copy"]]
    training, _ = open_splits(tmp_path / "data")
    assert [training.items[n].name for group in training.locations for n in group] == ["b"]


def test_a_dataset_is_replaced_only_by_a_whole_one_of_the_same_folder(tmp_path):
    folder, out = tmp_path / "maps", tmp_path / "data"
    build(write_folder(folder, ROWS[:1]), out)
    build(write_folder(folder, ROWS[:2]), out)
    with pytest.raises(EverLightError, match="holds a dataset built from"):
        build(write_folder(tmp_path / "other", ROWS[:1]), out)
    for file in folder.glob("*.exr"):
        file.write_bytes(b"")
    with pytest.raises(EverLightError, match="none of its 2 files is usable"):
        build(folder, out)
    assert open_splits(out)[0][1].threshold > 0
    assert [path.name for path in out.glob("*/*")] == ["2.0.1"]


def test_beam_builds_the_same_dataset(tmp_path):
    folder = write_folder(tmp_path / "maps", ROWS)
    (folder / "studio1.exr").write_bytes(b"")
    here = build(folder, tmp_path / "here")
    # The direct runner by its own name: under the usual one, Beam first tries to download another.
    assert build(folder, tmp_path / "beam", beam=["--runner=BundleBasedDirectRunner"]) == here
    ours, theirs = (open_splits(tmp_path / name)[0] for name in ("here", "beam"))
    for number in range(8):
        np.testing.assert_equal(jax.tree.leaves(theirs[number]), jax.tree.leaves(ours[number]))


def test_a_dataset_is_known_by_its_content(tmp_path):
    def digest(folder, out):
        build(folder, tmp_path / out)
        return open_splits(tmp_path / out)[0].digest

    folder = write_folder(tmp_path / "maps", ROWS[:2])
    first = digest(folder, "first")
    assert digest(shutil.copytree(folder, tmp_path / "elsewhere"), "second") == first
    write_hdr(folder / "studio1.exr", textured(7))
    assert digest(folder, "first") != first


def test_an_interrupted_build_resumes_and_redoes_only_what_changed(tmp_path):
    folder, out = write_folder(tmp_path / "maps", ROWS[:10]), tmp_path / "data"
    fitted = []

    def counting(limit):
        def advance():
            if len(fitted) == limit:
                raise KeyboardInterrupt
            fitted.append(1)

        fitted.clear()
        return {"workers": 1, "progress": lambda *_: nullcontext(advance)}

    with pytest.raises(KeyboardInterrupt):
        build(folder, out, **counting(8))  # Two shards of four are whole.
    assert find_dataset(out) is None
    write_hdr(folder / "field0.exr", textured(20))  # In the first.
    assert build(folder, out, **counting(None)) == build(folder, tmp_path / "whole")
    assert len(fitted) == 10 - 4
    np.testing.assert_allclose(open_splits(out)[0][0].radiance, textured(20), rtol=0.004)
    assert not list(out.rglob("notes*")) + list(out.rglob(".partial*"))


def test_the_index_keeps_each_panoramas_credit(tmp_path):
    folder = write_folder(tmp_path / "maps", ROWS[:2])
    (folder / "manifest.csv").write_text(
        'file,License,authors,source\nstudio0,CC0,"A, B",Poly Haven\nstudio1,,,\n'
    )
    build(folder, tmp_path / "data")
    credits = [(i.licence, i.authors, i.source) for i in open_splits(tmp_path / "data")[0].items]
    assert credits == [("CC0", "A, B", "Poly Haven"), ("", "", "")]


def test_a_split_with_no_usable_file_is_left_out(tmp_path):
    folder = write_folder(tmp_path / "maps", [ROWS[0], ROWS[-1]])
    (folder / "secret.exr").write_text("not an image")
    assert list(build(folder, tmp_path / "data").splits) == ["train"]
