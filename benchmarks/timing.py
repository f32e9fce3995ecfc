"""What every row is given and gives back, and the clock."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


@dataclasses.dataclass(frozen=True)
class Options:
    device: str  # "cpu" or "gpu".
    seconds: float  # How long each figure is timed for.
    scratch: Path  # Shared by the rows of one run, and removed after it.
    tiny: bool = False  # Sizes that only show that a row runs.
    weights: Path | None = None
    panoramas: Path | None = None


class Figure(NamedTuple):
    title: str  # Figures with one title stand side by side in the table.
    value: float
    unit: str
    note: str = ""


# A row compiles and warms up, then returns this, which is called when the machine is quiet.
Measure = Callable[[], list[Figure]]


def median_seconds(
    call: Callable[[], Any],
    seconds: float,
    wait: Callable[[Any], Any] = lambda result: result,
    chain: int = 1,
) -> float:
    """The median time of `call` over about `seconds`, and over three rounds at least.

    A round is `chain` calls and one `wait` for the last one's result, as in a training loop.
    """
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(chain - 1):
            call()
        wait(call())
        times.append((time.perf_counter() - start) / chain)
    return statistics.median(times)
