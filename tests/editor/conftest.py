import contextlib
import itertools
import threading

import pytest

import everlight_jax
from everlight_jax.editor import server
from everlight_jax.editor.session import Session
from everlight_jax.editor.workspace import Workspace
from tests.editor.firefox import firefox_page
from tests.editor.user import SUN, VIEWPORT, User, yard
from tests.programs import chromium

SERIALS = itertools.count(1)


@pytest.fixture(scope="package")
def model(smoke_weights):
    return everlight_jax.load(smoke_weights)


class Server:
    """The real server on loopback, in this process so that it compiles nothing twice."""

    def __init__(self, model, folder):
        self.model, self.folder, self.port = model, folder, 0
        self.start()

    def start(self):
        listener = server.listen(self.port)
        self.port = listener.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}/"
        self.session = Session(self.model, Workspace(self.folder))
        self._server = server.make_server(self.session)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture(scope="package")
def served(model, tmp_path_factory):
    running = Server(model, tmp_path_factory.mktemp("workspace"))
    yield running
    running.stop()


# Playwright allows one instance at a time, and the exports' tests start their own.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def users(served, request, tmp_path_factory):
    """Gives the user of a browser, which starts when first asked for. Firefox speaks German."""
    known = {}

    def user_of(name):
        if name not in known:
            if name == "firefox":
                profile = tmp_path_factory.mktemp("firefox")
                page = stack.enter_context(firefox_page(profile, "de-DE", VIEWPORT))
            else:
                context = request.getfixturevalue("browser").new_context(viewport=VIEWPORT)
                page = context.new_page()
                page.set_default_timeout(120_000)
                page.on("request", lambda sent: requested.append(sent.url))
            known[name] = User(page, served.address)
        return known[name]

    requested = []
    with contextlib.ExitStack() as stack:
        yield user_of
    assert all(served.address[:-1] in url for url in requested)


@pytest.fixture
def user(users, request):
    """At a new photo under one sun, in Chromium unless the test names browsers."""
    person = users(getattr(request, "param", "chromium"))
    person.photo = yard(next(SERIALS))
    person.drop("<b>yard.png", person.photo)
    person.drop_lights(SUN)
    person.page.evaluate("() => document.activeElement.blur()")
    yield person
    person.settle()
    faults, person.faults = person.faults, []
    assert not faults
