"""Ending a run early, on a signal or a time limit, at a step that all hosts agree on."""

import signal
import threading
import time
from collections import deque
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from everlight_jax.training.sharding import Layout

# A reason to stop is this, or a signal's number.
OUT_OF_TIME = 1
# The steps that the host may be ahead of its devices. Each holds a batch in their memory.
LEAD = 4


class Stopper:
    """While it is entered, SIGTERM and a first Ctrl-C ask the run to stop."""

    def __init__(self, deadline: float, layout: Layout) -> None:
        self._deadline, self._layout = deadline, layout
        self._signal = 0
        self._handlers: dict[int, Any] = {}
        self._votes: deque[jax.Array] = deque()
        self._strongest = jax.jit(jnp.max, out_shardings=layout.everywhere)

    def __enter__(self) -> "Stopper":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def reason(self) -> int:
        """Why to stop after this step, or 0. Every host calls it at every step."""
        mine = self._signal or (OUT_OF_TIME if time.monotonic() > self._deadline else 0)
        if jax.process_count() == 1:
            return mine
        # The votes are read some steps later, when they are ready, so that no device idles.
        votes = np.full(len(self._layout.mesh.local_devices), mine, np.int32)
        spread = jax.make_array_from_process_local_data(self._layout.batch, votes)
        self._votes.append(self._strongest(spread))
        return int(self._votes.popleft()) if len(self._votes) > LEAD else 0

    def _note(self, number: int, _: object) -> None:
        if number == signal.SIGINT == self._signal:
            raise KeyboardInterrupt
        self._signal = number
