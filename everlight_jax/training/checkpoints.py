"""Orbax checkpoints to resume from, and which of them are kept."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as orbax

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.training.programs import Run

VERSION = 2
FOLDER = "checkpoints"  # In the stage's folder, which is what this module's functions take.


@dataclass(frozen=True)
class Best:
    step: int
    name: str  # Of the score.
    score: float
    basis: str  # What it was scored on. Scores compare only on the same.


@dataclass
class Landmarks:
    """The steps that outlive the latest few checkpoints. Each checkpoint records them."""

    best: Best | None = None
    snapshots: list[int] = field(default_factory=list)

    def should_preserve(self, checkpoints: Sequence[Any], **_: Any) -> list[bool]:
        """Orbax's question."""
        steps = {*self.snapshots, self.best and self.best.step}
        return [checkpoint.step in steps for checkpoint in checkpoints]


@dataclass(frozen=True)
class Saved:
    """What a checkpoint says of itself."""

    step: int
    version: int
    identity: dict[str, Any]
    shapes: dict[str, Any]  # Each array's `shape` and `dtype`, by name.
    landmarks: Landmarks


def read_latest(folder: Path) -> Saved | None:
    """Changes nothing in the folder, which may still be another run's."""
    folder = folder / FOLDER
    with _explained(f"{folder}: cannot be read", "Check the path."):
        store = orbax.training.Checkpointer(str(folder))
    with store:
        if store.latest is None:
            return None
        with _reading(folder, store.latest.step):
            about: Any = store.metadata(store.latest.step)
            notes = about.custom_metadata
            if notes["version"] > VERSION:
                raise EverLightError(
                    f"{folder}: checkpoints of format {notes['version']}, and this release reads "
                    f"up to {VERSION}. Upgrade everlight-jax."
                )
            best = Best(**notes["best"]) if notes.get("best") else None
            landmarks = Landmarks(best, notes.get("snapshots", []))
            shapes = dict(about.metadata)
            return Saved(store.latest.step, notes["version"], notes["identity"], shapes, landmarks)


def read_arrays(folder: Path, saved: Saved) -> dict[str, np.ndarray]:
    """All of a checkpoint, by name, on the host."""
    wanted = {name: np.empty(leaf.shape, leaf.dtype) for name, leaf in saved.shapes.items()}
    with _reading(folder / FOLDER, saved.step):
        arrays: Any = orbax.load(str(folder / FOLDER / str(saved.step)), wanted)
    return arrays


def require_same_run(folder: Path, saved: dict[str, Any], identity: dict[str, Any]) -> None:
    conflicts = [
        f"{key} was {saved.get(key)!r} and is now {identity.get(key)!r}"
        for key in sorted(saved | identity)
        if saved.get(key) != identity.get(key)
    ]
    if conflicts:
        raise UsageError(
            f"{folder}: belongs to another run: {'; '.join(conflicts[:3])}. "
            "Repeat that run's options, or choose another --workdir."
        )


class Checkpoints:
    """A stage's checkpoints: the latest `keep` and the landmarks. `identity` names the run."""

    def __init__(
        self, folder: Path, identity: dict[str, Any], keep: int, saved: Saved | None
    ) -> None:
        self._folder, self._identity = folder / FOLDER, identity
        self.latest = saved.step if saved else None
        self.landmarks = saved.landmarks if saved else Landmarks()
        policies: Any = orbax.training.preservation_policies
        policy = policies.AnyPreservationPolicy([policies.LatestN(keep), self.landmarks])
        with self._writing():
            self._store = orbax.training.Checkpointer(
                str(self._folder),
                preservation_policy=policy,
                cleanup_tmp_directories=True,  # What a process left if killed while saving.
            )

    def restore(self, shapes: Run) -> Run:
        """The latest run, placed as `shapes` says, whatever devices saved it."""
        wanted = by_name(shapes)
        with _reading(self._folder, self.latest):
            arrays: Any = self._store.load(self.latest, wanted)
        return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[name] for name in wanted])

    def save(self, step: int, run: Run) -> None:
        """Returns once the arrays are off the devices, and writes in the background."""
        metadata = {"version": VERSION, "identity": self._identity, **asdict(self.landmarks)}
        with self._writing():
            self._store.save_async(step, by_name(run), force=True, custom_metadata=metadata)
        self.latest = step

    def wait(self) -> None:
        with self._writing():
            self._store.wait()

    def close(self) -> None:
        with self._writing():
            self._store.close()

    def _writing(self) -> AbstractContextManager[None]:
        remedy = "Check your access and the free space."
        return _explained(f"{self._folder}: cannot be written", remedy)


def by_name(run: Run) -> dict[str, Any]:
    """Flat, so that a checkpoint does not depend on the classes of the optimisers' states."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(run)
    }


def _reading(folder: Path, step: int | None) -> AbstractContextManager[None]:
    remedy = "Delete it to resume from the checkpoint before."
    return _explained(f"{folder / str(step)}: cannot be restored", remedy)


@contextmanager
def _explained(failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except EverLightError:
        raise
    except Exception as error:  # Orbax and TensorStore raise bare exceptions too.
        raise EverLightError(f"{failure} ({str(error)[:200]}). {remedy}") from error
