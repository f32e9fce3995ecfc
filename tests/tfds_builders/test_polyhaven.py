"""The Poly Haven builder, against a loopback server that follows the API's specification."""

import hashlib
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from everlight_jax.cli import main
from everlight_jax.data.records import Index, find_dataset
from everlight_jax.errors import EverLightError
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.panorama_folders import list_panoramas
from everlight_jax.tfds_builders import polyhaven_api
from everlight_jax.tfds_builders.polyhaven import group_locations
from everlight_jax.tfds_builders.polyhaven_api import Asset, AssetError, Client

LISTING = {
    "barn_01": {"attributes": {"environment": "indoor"}, "authors": {"=A, B": "All"}},
    "barn_02": {"categories": ["urban", "indoor"], "coords": None},
    "heath": {"categories": ["outdoor"], "coords": [51.0, 7.0]},
    "heath_puresky": {},
    "heath_sky": {"attributes": {"pure_sky": True}},
    "unreleased": {"date_published": 10**11},
}
HEATH = Asset("heath", "outdoor", None, [])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        server.requests.append((self.path, self.headers))
        fault = server.faults[self.path].pop(0) if server.faults[self.path] else None
        if isinstance(fault, int):
            self.answer(fault, b"")
        elif self.path == "/assets?t=hdris":
            self.answer(200, b"<html>" if fault == "portal" else json.dumps(LISTING).encode())
        elif self.path.startswith("/files/"):
            data = server.files[name]
            file = {
                "url": f"{server.url}/dl/{name}",
                "size": len(data),
                "md5": hashlib.md5(data).hexdigest(),
            }
            self.answer(200, json.dumps({"hdri": {"1k": {"hdr": file}}}).encode())
        else:
            start = 0 if fault == "no ranges" else int(self.headers["Range"][6:-1])
            data = server.files[name][start:]
            data = data[::-1] if fault == "corrupt" else data
            self.answer(
                200 if fault == "no ranges" else 206, data, 100 if fault == "drop" else None
            )

    def answer(self, status, body, sent=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(polyhaven_api, "PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.faults, server.files = [], defaultdict(list), {}
        path = tmp_path_factory.mktemp("served") / "map.hdr"
        for seed, name in enumerate(LISTING):
            write_hdr(path, np.exp(np.random.default_rng(seed).normal(size=(32, 64, 3))))
            server.files[name] = path.read_bytes()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def ranges(server):
    return [headers["Range"] for path, headers in server.requests if path.startswith("/dl/")]


def build(server, out, *options):
    arguments = ["--out", str(out), "--api", server.url, "--height", "32", *options]
    return main(["dataset", "build", "polyhaven", *arguments])


def test_the_library_becomes_a_labelled_dataset(server, tmp_path, capsys):
    server.faults["/files/barn_02"] = [404]
    assert build(server, tmp_path) == 0
    assert capsys.readouterr().err.startswith("Powered by Poly Haven")
    index = Index.read(find_dataset(tmp_path))
    assert [item.name for split in index.splits.values() for item in split] == ["barn_01", "heath"]
    barn = next(item for split in index.splits.values() for item in split)
    assert (barn.licence, barn.authors, barn.source) == ("CC0", "=A, B", "Poly Haven")
    assert ",=A" not in (tmp_path / "downloads/1k/manifest.csv").read_text().replace('"', "")
    assert len(index.skipped) == 1 and "barn_02" in index.skipped[0]
    assert all(headers["User-Agent"].startswith("EverLight") for _, headers in server.requests)

    server.requests.clear()
    assert build(server, tmp_path) == 0
    assert [path for path, _ in server.requests if "/dl/" in path] == ["/dl/barn_02"]
    labels = [(each.location, each.environment) for each in list_panoramas(tmp_path / "downloads")]
    assert labels == [("barn", "indoor"), ("barn", "indoor"), ("heath", "outdoor")]


@pytest.mark.parametrize(
    ("path", "fault"), [("/assets?t=hdris", 503), ("/assets?t=hdris", "portal"), ("/dl/heath", 500)]
)
def test_a_server_that_stays_down_gives_one_line_and_no_dataset(
    server, tmp_path, capsys, path, fault
):
    server.faults[path] = [fault] * 3
    assert build(server, tmp_path) == 1
    _, line = capsys.readouterr().err.splitlines()
    assert path in line and "resumes" in line
    assert find_dataset(tmp_path) is None


def test_a_download_resumes_in_a_later_run(server, tmp_path):
    server.faults["/dl/heath"] = ["drop"] * 3
    with pytest.raises(EverLightError, match="dropped"):
        Client(server.url).download(HEATH, "1k", tmp_path)
    assert not (tmp_path / "heath.hdr").exists()
    assert Client(server.url).download(HEATH, "1k", tmp_path).read_bytes() == server.files["heath"]
    assert ranges(server) == ["bytes=0-", "bytes=100-", "bytes=200-", "bytes=300-"]


@pytest.mark.parametrize("faults", [["drop", "no ranges"], ["corrupt"], [429, 502]])
def test_passing_faults_still_give_the_whole_file(server, tmp_path, faults):
    server.faults["/dl/heath"] = list(faults)
    assert Client(server.url).download(HEATH, "1k", tmp_path).read_bytes() == server.files["heath"]


def test_a_damaged_copy_is_fetched_again(server, tmp_path):
    (tmp_path / "heath.hdr").write_bytes(bytes(len(server.files["heath"])))
    assert Client(server.url).download(HEATH, "1k", tmp_path).read_bytes() == server.files["heath"]


@pytest.mark.parametrize(
    ("name", "resolution", "cause"),
    [("heath", "1k", "checksum"), ("heath", "8k", "no 8k"), ("../heath", "1k", "not a name")],
)
def test_a_broken_asset_leaves_no_file(server, tmp_path, name, resolution, cause):
    server.faults["/dl/heath"] = ["corrupt"] * 2
    with pytest.raises(AssetError, match=cause):
        Client(server.url).download(HEATH._replace(id=name), resolution, tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_series_and_its_neighbours_are_one_location():
    places = {
        "dune_01": None,
        "dune_02a": (60.0, 10.0),
        "far": (60.0, 10.01),
        "lost": None,
        "shore": (60.0, 10.004),
    }
    locations = group_locations([Asset(id, "", place, []) for id, place in places.items()])
    assert list(locations.values()) == ["dune", "dune", "far", "lost", "dune"]
