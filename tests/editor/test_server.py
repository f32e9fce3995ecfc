import io
import json
import tarfile
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient

from everlight_jax.editor import archives, server, uploads
from everlight_jax.editor.session import Session
from everlight_jax.editor.state import State, listed
from everlight_jax.editor.workspace import Workspace
from everlight_jax.errors import EverLightError
from everlight_jax.io.lights_json import parse_lights
from tests.editor.user import SUN, yard
from tests.programs import served_editor

OWN = "http://127.0.0.1:8765"
CHOICES = {"to": "exr", "width": 1024, "lamps": False, "colorspace": "rec709"}


@pytest.fixture
def session(model, tmp_path):
    return Session(model, Workspace(tmp_path / "workspace"))


@pytest.fixture
def client(session):
    with TestClient(server.make_app(session), base_url=OWN) as running:
        yield running


def upload(client, content, name="yard.png"):
    answer = client.post("/api/works", params={"name": name}, content=content)
    assert answer.status_code == 200, answer.text
    return client.get(f"/api/works/{answer.json()['id']}").json()


def save(client, work, **changes):
    body = work | {"state": work["state"] | changes, "past": [work["state"]]}
    return client.post(f"/api/works/{work['id']}", json=body)


def download(client, work, **choices):
    body = {"state": work["state"]} | CHOICES | choices
    answer = client.post(f"/api/works/{work['id']}/download", json=body)
    assert answer.status_code == 200, answer.text
    return answer.content


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": OWN, "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "example.com:8765"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_the_editors_own_page_is_answered(client, headers, status):
    assert client.get("/api/start", headers=headers).status_code == status
    assert client.post("/api/lights", json={"lights": []}, headers=headers).status_code == status


def test_only_the_pages_files_are_served(client):
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    assert client.get("/main.js").headers["Content-Type"].startswith("text/javascript")
    for path in "/server.py", "/%2e%2e/server.py", "/..%2fserver.py", "/static/main.js":
        assert client.get(path).status_code == 404


@pytest.mark.parametrize("chunked", [False, True])
def test_uploads_are_capped(client, monkeypatch, chunked):
    monkeypatch.setattr(uploads, "MAX_UPLOAD", 1 << 20)
    content = bytes((1 << 20) + 1)
    response = client.post("/api/works", content=iter([content]) if chunked else content)
    assert (response.status_code, "1 MiB" in response.text) == (413, True)


def test_it_listens_on_loopback_and_names_a_busy_port():
    with server.listen(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(EverLightError, match=f"port {port}: Address already in use"):
            server.listen(port)


def test_the_command_leaves_the_work_as_a_result_when_it_is_stopped(
    smoke_weights, model, tmp_path, capfd
):
    (photo := tmp_path / "Hof über Köln.png").write_bytes(yard())
    placement = {"u": 0.25, "v": 0.75, "camera_height": 2.0, "size": 0.1}
    lights = [SUN, SUN | {"azimuth_deg": -20, "off": True}]
    with (
        served_editor(tmp_path / "kept", photo, "--weights", smoke_weights) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=120) as client,
    ):
        work = client.get(f"/api/works/{client.get('/api/start').json()['first']}").json()
        save(client, work, lights=lights, placement=placement, ambient_gain=[2, 1, 0.5], seed=3)
    assert capfd.readouterr().err == ""
    assert work["id"].startswith("Hof-uber-Koln-") and work["name"] == photo.name
    result = model.open(tmp_path / "kept" / work["id"])
    assert [light.azimuth_deg for light in result.lights.listed()] == [90]
    assert [light.azimuth_deg for light in result.lights_off.listed()] == [-20]
    assert (vars(result.placement), result.seed) == (placement, 3)
    assert list(result.ambient_gain) == [2, 1, 0.5]


def test_a_killed_server_has_the_last_edit_and_an_older_revision_is_refused(client, session, model):
    work = upload(client, yard())
    assert save(client, work, seed=7).status_code == 200
    assert save(client, work, seed=8).status_code == 409
    restarted = Session(model, session.workspace)
    assert restarted.describe(work["id"])["state"]["seed"] == 7
    restarted.close()
    assert model.open(work["folder"]).seed == 7
    assert upload(client, yard(), "renamed.png")["state"]["seed"] == 7
    assert upload(client, yard(1))["state"]["seed"] == 0


def test_what_other_programs_do_to_the_result_is_kept(client, session, model):
    work = upload(client, yard())
    folder = session.workspace.folder(work["id"])
    model.open(folder).with_seed(4).save(folder)
    assert save(client, work, seed=9).status_code == 409
    later = client.get(f"/api/works/{work['id']}").json()
    assert (later["state"]["seed"], later["past"]) == (4, [work["state"]])

    (folder / "preview.png").write_bytes(retouched := yard(5))
    save(client, later, seed=5)
    session.close()
    assert (folder / "preview.png").read_bytes() == retouched
    assert "preview.png" in client.get(f"/api/works/{work['id']}").json()["notice"]

    (folder / "work.json").write_text('{"version": 1, "name"')
    assert client.get(f"/api/works/{work['id']}").json()["state"]["seed"] == 4


def test_recent_work_is_listed_last_first_and_can_be_deleted(client, session):
    first, second = (upload(client, yard(n), f"../{n}.png") for n in range(2))
    save(client, first, seed=1)
    assert [each["name"] for each in client.get("/api/works").json()["works"]] == [
        "../0.png",
        "../1.png",
    ]
    assert Image.open(io.BytesIO(client.get(f"/api/works/{first['id']}/thumbnail").content)).size
    (stranger := session.workspace.root / "mine-0123456789ab").mkdir()
    for key, status in (first["id"], 204), (stranger.name, 400), ("%2e%2e", 400):
        assert client.delete(f"/api/works/{key}").status_code == status
    assert session.workspace.works() == [second["id"]] and stranger.exists()


def test_a_result_opens_however_it_was_zipped_and_finds_its_full_size_plate(client, session):
    Image.new("RGB", (2200, 1400), "tan").save(photo := io.BytesIO(), "jpeg")
    work = upload(client, photo.getvalue(), "big.JPG")
    work["state"] |= {"lights": [SUN], "seed": 3}
    packed = zipfile.ZipFile(io.BytesIO(download(client, work, to="result")))
    files = {f"shot\\{name}": packed.read(name) for name in packed.namelist()}
    files |= {"__MACOSX/shot/._result.json": b"", "shot/../../escape.txt": b""}
    again = upload(client, zipped(files), "shot.zip")
    assert (again["state"]["lights"], again["state"]["seed"]) == ([SUN], 3)
    assert again["id"] != work["id"] and again["plate"] and not again["state"]["estimated"]

    scene = zipfile.ZipFile(io.BytesIO(download(client, again, to="blender")))
    camera = json.loads(scene.read("scene.json"))["camera"]
    assert (camera["width"], camera["height"]) == (2200, 1400)

    texture = client.post(f"/api/works/{again['id']}/texture", json=again).content
    stored = session.result(work["id"], State.from_json(work["state"])).residual
    sent = np.frombuffer(texture, np.float16)[-stored.size :].reshape(stored.shape)
    np.testing.assert_allclose(sent, stored, rtol=5e-3, atol=1e-6)


@pytest.mark.filterwarnings("ignore:This result was made with other weights")
def test_a_result_of_release_0_2_0_opens_and_takes_an_edit(client, session, model):
    with tarfile.open(Path(__file__).parents[1] / "legacy/release-0.2.0.tar.xz") as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    work = upload(client, zipped(files), "old.zip")
    assert work["state"]["lights"] == listed(parse_lights(files["result/lights.json"]).lights)
    assert save(client, work, lights=[SUN]).status_code == 200
    session.close()
    assert listed(model.open(work["folder"]).lights) == [SUN]


def test_wrong_requests_get_one_line(client, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 1000)
    Image.new("RGB", (48, 32), "white").save(white := io.BytesIO(), "png")
    Image.new("RGB", (48, 32)).save(raw := io.BytesIO(), "tiff")
    work = upload(client, white.getvalue())
    own = f"works/{work['id']}"

    def body(**members):
        return json.dumps({"state": work["state"]} | CHOICES | members)

    for path, content, message in [
        ("works/unknown/texture", body(), "Open its photo again"),
        (f"{own}/texture", "{", "not JSON"),
        (f"{own}/texture", body(state={"lights": 1}), "no state"),
        (f"{own}/download", body(to="maya"), "no target"),
        (f"{own}/download", body(width=99999), "8192"),
        (f"{own}/download", body(width="wide"), "not JSON with"),
        (f"{own}/shadow", body(points=[[0.5, 0.5]]), "3 points"),
        (f"{own}/shadow", body(points=[[0.5, 2]] * 3), "from 0 to 1"),
        (f"{own}/grey", body(points=[[1, 1]]), "burnt out"),
        ("works?name=shot.dng", raw.getvalue(), "shot.dng: "),
        ("works?name=empty.jpg", b"", "empty.jpg: "),
        ("works?name=cut.zip", zipped({"result.json": "{}"})[:40], "cut.zip: is damaged"),
        ("works?name=scene.zip", zipped({"scene.py": ""}), "scene.zip: holds no results"),
        ("works?name=huge.zip", zipped({"result.json": " " * 2000}), "huge.zip: unpacks to"),
        ("works?name=part.zip", zipped({"result.json": "{}"}), "part.zip"),
        ("works?name=shot&file=2:../x", b"{}", "no file of a result"),
    ]:
        response = client.post(f"/api/{path}", content=content)
        assert response.status_code == 400, path
        assert message in response.text and "\n" not in response.text
    assert len(client.get("/api/works").json()["works"]) == 1
