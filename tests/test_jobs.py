from pathlib import Path, PureWindowsPath

import pytest

from everlight_jax.jobs import differing_parts, plan_jobs
from everlight_jax.runtime.options import Options


@pytest.fixture
def touch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def create(*names):
        for name in map(Path, names):
            name.parent.mkdir(parents=True, exist_ok=True)
            name.touch()

    return create


def names(*inputs, out=None):
    jobs, failures = plan_jobs(map(Path, inputs), Options(), out)
    assert not failures
    return {job.name: job.path.as_posix() for job in jobs}


def from_table(folder, text, **defaults):
    (folder / "cameras.csv").write_text(text, encoding="utf-8", newline="")
    return plan_jobs([folder / "cameras.csv"], Options(**defaults))


def test_a_folder_is_mirrored_and_no_two_results_share_a_name(touch):
    expected = {
        "a/x": "in/a/x.jpg",
        "b/x": "in/b/x.jpg",
        "x.heic": "in/x.heic",
        "x.jpg": "in/x.jpg",
        "x.jpg.png": "in/x.jpg.png",
        "Été 1": "in/Été 1.JPG",
    }
    touch(*expected.values(), "in/a/x.xmp", "in/._x.jpg", "in/.thumbnails/y.jpg")
    assert names("in") == expected
    assert names("in/x.heic") == {"x.heic": "in/x.heic"}


def test_separate_inputs_with_one_name_are_told_apart_and_repeats_are_done_once(touch):
    touch("a/x.jpg", "b/X.jpg", "b/y.jpg")
    expected = {"a/x": "a/x.jpg", "b/X": "b/X.jpg", "y": "b/y.jpg"}
    assert names("a", "b") == names("a/x.jpg", "b", "b/y.jpg", "a/x.jpg") == expected


def test_no_name_leads_out_of_the_output_folder(touch):
    touch("...jpg", "elsewhere/z.jpg", "in/list.csv")
    Path("in/list.csv").write_text(f"file\n../elsewhere/z.jpg\n{Path.cwd()}/...jpg\n")
    assert list(names("in/list.csv")) == ["...jpg", "z"]


def test_earlier_results_are_not_taken_for_photos(touch):
    touch("x.jpg", "out/stray.png", "old/x/preview.png", "old/x/result.json", "own/preview.png")
    assert list(names(".", out=Path("out"))) == ["own/preview", "x"]


def test_a_raw_file_is_listed_only_without_its_jpeg(touch):
    touch("a.JPG", "a.CR2", "b.dng")
    assert names(".") == {"a": "a.JPG", "b": "b.dng"}


def test_a_folder_without_photos_fails_alone(touch):
    touch("empty/notes.txt", "x.jpg")
    jobs, (failure,) = plan_jobs([Path("empty"), Path("x.jpg")], Options())
    assert len(jobs) == 1 and "empty: holds no photos" in str(failure)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_each_photo_once_in_any_order_of_inputs(touch, first):
    paths = [Path(f"{number}.jpg") for number in range(8)]
    touch(*paths)
    orders = paths, paths[::-1], [Path()]
    shards = [plan_jobs(each, Options()).shard(first + i, 3).jobs for i, each in enumerate(orders)]
    assert sorted(job.path for jobs in shards for job in jobs) == paths
    assert sorted(map(len, shards)) == [2, 3, 3]


@pytest.mark.parametrize(
    "text",
    [
        "file,fov,pitch,roll,seed\nday/a b.jpg,62.5,-9,,7\nc.jpg,,,1,\n",
        "\ufeffsep=;\r\nFile;FOV (deg);Pitch °;Roll;Seed;\r\nday\\a b.jpg;62,5;−9;;7;\r\n;;;;;\r\n"
        "c.jpg;#N/A;;1,0;;\r\n",
        'My shoot\n\n"seed", "roll_deg", "photo", "pitch_deg", "fov_deg"\n'
        '7.0, NA, "day/a b.jpg", -9°, "62,5"\n, +1, ./c.jpg',
        "path\thfov\tpitch\troll\tseed\rday/a b.jpg\t6.25E+01\t-9 deg\t\t7\rc.jpg\t\t\t1\r",
    ],
    ids=["plain", "european", "titled", "tabs"],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    jobs, failures = from_table(tmp_path, text, fov_deg=50)
    assert not failures
    assert jobs == [
        (tmp_path / "c.jpg", "c", Options(50, None, 1)),
        (tmp_path / "day/a b.jpg", "day/a b", Options(62.5, -9, None, 7)),
    ]


@pytest.mark.parametrize(
    "row, message",
    [
        ("b.jpg,wide,", "line 3: fov_deg is 'wide'"),
        ("b.jpg,200,", "line 3: fov_deg is 200"),
        ("b.jpg,60,1.000", "line 3: seed is '1.000'"),
        ("a.jpg,70,", "a.jpg: is listed again"),
    ],
)
def test_a_bad_row_is_named_and_the_others_stay(tmp_path, row, message):
    jobs, (failure,) = from_table(tmp_path, f"file,fov,seed\na.jpg,60,\n{row}\n")
    assert [job.options.fov_deg for job in jobs] == [60] and message in str(failure)


@pytest.mark.parametrize(
    "text, message",
    [
        ("a.jpg,60\n", "no column headed 'file'"),
        ("file,fov\n", "lists no photos"),
        ("file,fov\na.jpg,62,5\n", "line 2: has more cells"),
        ("file,fov,hfov\na.jpg,1,2\n", "two columns"),
        ("file,fov\n,60\n", "line 2: names no file"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    jobs, (failure,) = from_table(tmp_path, text)
    assert not jobs and message in str(failure)


def test_a_misspelt_column_is_not_ignored_silently(tmp_path):
    with pytest.warns(UserWarning, match="'ptich'"):
        from_table(tmp_path, "file,ptich\na.jpg,5\n")


def test_one_name_on_two_windows_drives_is_told_apart_by_the_drive():
    folders = [PureWindowsPath(each) for each in ("D:/DCIM/100", "E:/DCIM/100", "//nas/card/DCIM")]
    assert differing_parts(folders) == [
        ["D", "DCIM", "100"],
        ["E", "DCIM", "100"],
        ["nas_card", "DCIM"],
    ]
