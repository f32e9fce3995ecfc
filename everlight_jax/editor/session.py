"""The work that a running editor has open: drawing it for the page, and keeping it on disk.

The page owns the edits, and each request carries its whole state. A state is written to work.json
at once. The result's own files take a pass of the generator, so they follow when the edits pause.
"""

import contextlib
import dataclasses
import threading
from pathlib import Path
from typing import Any

import numpy as np

from everlight_jax.api import Model
from everlight_jax.editor.lighting import packed_texture
from everlight_jax.editor.state import State, state_of
from everlight_jax.editor.workspace import Work, Workspace, stamp_of
from everlight_jax.errors import EverLightError
from everlight_jax.results import storage
from everlight_jax.results.result import Result
from everlight_jax.runtime.options import DEFAULT_WIDTH

MAX_IN_MEMORY = 8
PAUSE_SECONDS = 1.5


@dataclasses.dataclass
class _Open:
    first: Result
    latest: Result  # Its prediction and maps serve the next request, if that changes neither.
    estimate: Result  # For `view`, which is that of the state that `latest` was made for.
    view: Any = None


class Session:
    def __init__(self, model: Model, workspace: Workspace) -> None:
        self.model, self.workspace = model, workspace
        self.first: str | None = None  # The work that the command named.
        self._open: dict[str, _Open] = {}
        self._timers: dict[str, threading.Timer] = {}
        self._troubles: dict[str, str] = {}
        # Two passes at once would only make both late. Whoever needs both takes `_disk` first.
        self._disk, self._model = threading.RLock(), threading.RLock()

    def warm_up(self) -> None:
        """Compiles in the background while the user looks for a photo."""

        def run() -> None:
            # Whatever is wrong will be reported when the first photo meets it.
            with self._model, contextlib.suppress(EverLightError):
                packed_texture(self.model.estimate(np.full((8, 8, 3), 128, np.uint8)))

        threading.Thread(target=run).start()

    def open(self, source: Path, name: str) -> str:
        """The key of the work for a photo or a result folder, which is begun if there is none."""
        workspace, is_result = self.workspace, source.is_dir()
        own = source.resolve()
        if own.parent == workspace.root.resolve() and own.name in workspace.works():
            return own.name
        key = workspace.key_for(name, _identity(source))
        with self._disk:
            if key in workspace.works():
                return key
            with self._model:
                result = self.model.open(source) if is_result else self.model.estimate(source)
                result = result.with_width(DEFAULT_WIDTH)
                result.save(workspace.root / key)
            workspace.keep_pictures(key, result.photo, None if is_result else source)
            self._begin(key, name, self._hold(key, result).first)
        return key

    def describe(self, key: str) -> dict[str, Any]:
        """All that a page needs to take the work up."""
        with self._disk:
            work, result = self._current(key), self._held(key).first
            if work.drawn != work.revision:
                self._draw_soon(key)
            original = self.workspace.original(key)
        notice = self._troubles.get(key, "")
        if result.weights_hash != self.model.weights_hash:
            notice = f"{work.name} was made with other weights, so an edit changes its texture."
        folder = str(self.workspace.root / key)
        return vars(work) | {"id": key, "folder": folder, "plate": bool(original), "notice": notice}

    def save(self, key: str, revision: int, state: Any, past: list, future: list) -> str | None:
        """Keeps the state that follows `revision`, or returns None if another has followed it.

        Otherwise returns why the result's files could not be written last time, if they could not.
        """
        State.from_json(state)
        with self._disk:
            if (work := self._current(key)).revision != revision:
                return None
            changes = {"state": state, "past": past, "future": future, "revision": revision + 1}
            self.workspace.write(key, dataclasses.replace(work, **changes))
            self._draw_soon(key)
        return self._troubles.get(key, "")

    def remove(self, key: str) -> None:
        with self._disk:
            self.workspace.remove(key)
            self._open.pop(key, None)

    def close(self) -> None:
        """Brings every result up to date."""
        with self._disk:
            for key in list(self._timers):
                self._draw(key)

    def add_guide(self, key: str, panorama: Path) -> str:
        """Returns the id by which a state names it."""
        held = self._held(key)
        with self._model:
            guide = held.latest.with_guide(panorama).own_guide
        assert guide
        with self._disk:
            self.workspace.keep_guide(key, guide)
        return guide.sha256

    def photo(self, key: str) -> Any:
        return self._held(key).first.photo

    def aimed(self, key: str, state: State) -> Result:
        """Some result with the state's view."""
        return self._aimed(self._held(key), state)

    def guides(self, key: str, state: State) -> tuple[str, ...]:
        held = self._held(key)
        with self._model:
            self._aimed(held, state)
            return held.estimate.guides

    def result(
        self, key: str, state: State, width: int = DEFAULT_WIDTH, is_aside: bool = False
    ) -> Result:
        """With its maps drawn. Those that are made aside do not displace the page's own."""
        held = self._held(key)
        guide = self.workspace.guide(key, state.guide) if state.guide else None
        with self._model:
            result = state.applied(self._aimed(held, state), guide)
            if not is_aside:
                held.latest = result
            result = result.with_width(width)
            _ = result.residual  # Drawn here, in its turn.
            return result

    def _aimed(self, held: _Open, state: State) -> Result:
        with self._model:
            if state.view != held.view:
                held.latest = held.estimate = state.aimed(held.first)
                held.view = state.view
            return held.latest

    def _hold(self, key: str, result: Result) -> _Open:
        self._open.pop(key, None)
        self._open[key] = held = _Open(result, result, result)
        for oldest in list(self._open)[:-MAX_IN_MEMORY]:
            del self._open[oldest]
        return held

    def _held(self, key: str, afresh: bool = False) -> _Open:
        if not afresh and (held := self._open.get(key)):
            return held
        with self._disk, self._model:
            result = self.model.open(self.workspace.folder(key))
            return self._hold(key, result.with_width(DEFAULT_WIDTH))

    def _state_of(self, key: str, result: Result) -> dict[str, Any]:
        if result.own_guide:
            self.workspace.keep_guide(key, result.own_guide)
        return state_of(result)

    def _begin(self, key: str, name: str, result: Result) -> Work:
        state, stamp = self._state_of(key, result), stamp_of(self.workspace.root / key)
        return self.workspace.write(key, Work(name, state, state, [], [], 0, 0, stamp))

    def _current(self, key: str) -> Work:
        """What `everlight edit` or a text editor has done to the result becomes a step of it."""
        work, stamp = self.workspace.read(key), stamp_of(self.workspace.root / key)
        if work and work.stamp == stamp:
            return work
        result = self._held(key, afresh=True).first
        if work is None:
            return self._begin(key, key, result)
        past, revision = [*work.past, work.state], work.revision + 1
        work = Work(
            work.name,
            work.initial,
            self._state_of(key, result),
            past,
            [],
            revision,
            revision,
            stamp,
        )
        return self.workspace.write(key, work)

    def _draw_soon(self, key: str) -> None:
        if key in self._timers:
            self._timers[key].cancel()
        self._timers[key] = timer = threading.Timer(PAUSE_SECONDS, self._draw, [key])
        timer.start()

    def _draw(self, key: str) -> None:
        with self._disk:
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                if (work := self._current(key)).drawn != work.revision:
                    self.result(key, State.from_json(work.state)).save(self.workspace.root / key)
                    changes = {"drawn": work.revision, "stamp": stamp_of(self.workspace.root / key)}
                    self.workspace.write(key, dataclasses.replace(work, **changes))
                self._troubles.pop(key, None)
            except (EverLightError, OSError) as error:
                self._troubles[key] = f"Your edits are kept, but not yet as a result. {error}"


def _identity(source: Path) -> str:
    if not source.is_dir():
        return storage.Origin.of_file(source).content
    storage.read_record(source)
    return stamp_of(source)
