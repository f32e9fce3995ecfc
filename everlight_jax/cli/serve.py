"""`everlight serve`"""

import contextlib
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from everlight_jax.cli.memory import reuse_freed_memory
from everlight_jax.cli.options import Device, Weights
from everlight_jax.cli.terminal import describe_devices


def serve(
    source: Annotated[
        Path | None, typer.Argument(metavar="[RESULT|PHOTO]", help="What to open first.")
    ] = None,
    workspace: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            envvar="EVERLIGHT_WORKSPACE",
            help="Where work is saved. [default: everlight/workspace in your data folder]",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="[default: 8765, or else a free one]"),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, when run in a terminal.")] = True,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Edit lights in the browser. Only this computer can reach the page."""
    reuse_freed_memory()

    from platformdirs import user_data_path

    from everlight_jax.api import load
    from everlight_jax.editor.server import listen, make_server
    from everlight_jax.editor.session import Session
    from everlight_jax.editor.workspace import Workspace

    kept = Workspace(workspace or user_data_path("everlight", appauthor=False) / "workspace")
    with listen(port) as listener:
        model = load(weights, device)
        print(f"Devices: {describe_devices(model.devices)}", flush=True)
        session = Session(model, kept)
        if source is None:
            session.warm_up()
        else:
            session.first = session.open(source, source.resolve().name)
        address = "http://{}:{}/".format(*listener.getsockname())
        print(f"Work is saved in {kept.root}", flush=True)
        print(f"The editor is at {address} (Ctrl+C stops it)", flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(address)
        with contextlib.suppress(KeyboardInterrupt):
            make_server(session).run([listener])
