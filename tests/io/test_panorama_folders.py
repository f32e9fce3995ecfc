import unicodedata

import pytest

from everlight_jax.errors import EverLightError
from everlight_jax.io.panorama_folders import list_panoramas

CAFE = unicodedata.normalize("NFD", "held/Café.v2.exr")  # As macOS stores it.


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def splits(folder, *lines, below=""):
    (folder / "manifest.csv").write_text("\n".join(lines), encoding="utf-8")
    return {entry.name: entry.split for entry in list_panoramas(folder / below)}


def test_a_plain_folder_lists_each_file_once_as_its_own_location(tmp_path):
    touch(tmp_path, "a/x.EXR", "b/x.exr", "b/x.hdr", "b/._x.exr", ".cache/y.exr", "notes.txt")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    names = ["a/x", "b/x.exr", "b/x.hdr"]
    assert [entry[1:5] for entry in list_panoramas(tmp_path)] == [(n, "", n, "") for n in names]


def test_a_subfolder_takes_its_labels_from_its_parents_manifest(tmp_path, monkeypatch):
    touch(tmp_path, "val/a.exr", "val/b.exr", "train/a.exr")
    (tmp_path / "manifest.csv").write_text(
        "\ufeffFile;Split;Location;Environment\r\nval\\a.exr;Val;hall;Indoors\r\n"
        "./train/a.exr;train;;outdoor\r\n"
    )
    monkeypatch.chdir(tmp_path / "val")
    labels = [entry[1:5] for entry in list_panoramas(".")]
    assert labels == [("a", "val", "hall", "indoor"), ("b", "", "b", "")]
    assert list_panoramas(tmp_path)[0][1:5] == ("train/a", "train", "train/a", "outdoor")


@pytest.mark.parametrize("name, cause", [("", "no panoramas"), ("absent", "No such file")])
def test_a_folder_without_panoramas_is_an_error(tmp_path, name, cause):
    with pytest.raises(EverLightError, match=cause):
        list_panoramas(tmp_path / name)


@pytest.mark.parametrize(
    "typed",
    [
        "held/Café.v2.exr",
        "held/Café.v2",
        "HELD/CAFÉ.V2.EXR",
        "café.v2.exr",
        "Café.v2",
        "maps/held/Café.v2.exr",
        "/Volumes/old/held/Café.v2.exr",
        "D:\\shoot\\held\\Café.v2.exr",
    ],
)
@pytest.mark.parametrize("below", ["", "held"])
def test_a_row_finds_its_file_as_people_type_it(tmp_path, typed, below):
    touch(tmp_path / "maps", CAFE, "held/other.exr")
    found = splits(tmp_path / "maps", "file,split", f"{typed},test", below=below)
    assert list(found.values()) == ["test", ""]


@pytest.mark.parametrize("heading", ["set", "Subset", "partition", "used for"])
def test_the_split_may_stand_under_any_heading(tmp_path, heading):
    touch(tmp_path, "a.exr", "b.exr", "c.exr")
    rows = ["a,train,Test", "b,street,train", "c,park,skies"]
    found = splits(tmp_path, f"filename,subject,{heading}", *rows)
    assert found == {"a": "test", "b": "train", "c": "skies"}


@pytest.mark.parametrize(
    "lines, cause",
    [
        (["gone.exr,test", "x/a,val", "lost,val"], r"line 2: 'gone.exr' .*'lost' \(line 4\)"),
        (["z/b.exr,test"], "'z/b.exr' names no panorama"),
        (["a.exr,test"], "could be x/a.exr or y/a.exr"),
        (["b,test", "B.exr,train"], "line 3: the split of b.exr is 'train' here and 'test'"),
    ],
)
def test_a_row_that_fits_no_file_or_several_is_named(tmp_path, lines, cause):
    touch(tmp_path, "x/a.exr", "y/a.exr", "b.exr")
    with pytest.raises(EverLightError, match=cause):
        splits(tmp_path, "file,split", *lines)


def test_a_parents_manifest_answers_only_for_this_folder(tmp_path):
    touch(tmp_path, "val/a.exr", "b.exr")
    others = ["train/absent.exr,train", "b.exr,train", "elsewhere.exr,train"]
    assert splits(tmp_path, "file,split", "a,val", *others, below="val") == {"a": "val"}
    for row in ("val/typo.exr,val", "typo.exr,val"):
        with pytest.raises(EverLightError, match="typo.exr' names no panorama"):
            splits(tmp_path, "file,split", row, below="val")


def test_a_location_is_one_however_it_is_spelt(tmp_path):
    touch(tmp_path, "a.exr", "b.exr")
    splits(tmp_path, "file,location", "a,Loft", "b,loft")
    assert [entry.location for entry in list_panoramas(tmp_path)] == ["Loft", "Loft"]
