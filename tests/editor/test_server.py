import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient

import everlight_jax
from everlight_jax.editor import server
from everlight_jax.editor.workspace import Workspace
from everlight_jax.errors import EverLightError

OWN = "http://127.0.0.1:8765"


@pytest.fixture(scope="module")
def model(smoke_weights):
    return everlight_jax.load(smoke_weights)


@pytest.fixture
def workspace(model):
    return Workspace(model)


@pytest.fixture
def client(workspace):
    return TestClient(server.make_app(workspace), base_url=OWN)


def png():
    Image.new("RGB", (48, 32), "tan").save(file := io.BytesIO(), "png")
    return file.getvalue()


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
    monkeypatch.setattr(server, "MAX_UPLOAD", 1 << 20)
    content = bytes((1 << 20) + 1)
    response = client.post("/api/photos", content=iter([content]) if chunked else content)
    assert (response.status_code, "1 MiB" in response.text) == (413, True)


def test_it_listens_on_loopback_and_names_a_busy_port():
    with server.listen(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(EverLightError, match=f"port {port}: Address already in use"):
            server.listen(port)


def test_a_downloaded_result_opens_again_with_its_edits(client, workspace, model, tmp_path):
    state = client.post("/api/photos?name=a/b.png", content=png()).json()
    assert state["estimated"]
    state["lights"][0]["azimuth_deg"], state["seed"] = 77, 3
    address = f"/api/photos/{state['id']}/download?to=result"
    zipfile.ZipFile(io.BytesIO(client.post(address, json=state).content)).extractall(tmp_path)

    workspace.open_first(tmp_path)
    first = client.get("/api/start").json()["first"]
    assert (first["seed"], first["estimated"]) == (3, False)
    assert 77 in [light["azimuth_deg"] for light in first["lights"]]
    texture = client.post(f"/api/photos/{first['id']}/texture", json=first).content
    stored = model.open(tmp_path).residual
    sent = np.frombuffer(texture, np.float16)[-stored.size :].reshape(stored.shape)
    np.testing.assert_allclose(sent, stored, rtol=1e-3, atol=1e-6)


def test_wrong_requests_get_one_line(client):
    state = client.post("/api/photos", content=png()).json()
    for path, body, message in [
        ("photos/unknown/texture", json.dumps(state), "Open it again"),
        (f"photos/{state['id']}/texture", "{", "not JSON"),
        (f"photos/{state['id']}/download?to=maya", json.dumps(state), "no target"),
        (f"photos/{state['id']}/download?width=99999", json.dumps(state), "8192"),
        (f"photos/{state['id']}/download?width=wide", json.dumps(state), "whole number"),
        ("photos?name=shot.dng", png(), "shot.dng: "),
        ("photos?name=empty.jpg", b"", "empty.jpg: "),
    ]:
        response = client.post(f"/api/{path}", content=body)
        assert response.status_code == 400
        assert message in response.text and "\n" not in response.text
