"""What a run keeps on disk: Orbax checkpoints to resume from, and the weights file."""

import fcntl
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as orbax

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.weights import StageWeights, load_weights, save_weights
from everlight_jax.training.programs import Run

VERSION = 1
WEIGHTS = "weights.safetensors"


class Checkpoints:
    """A stage's checkpoints. `identity` names the run; another run's checkpoints are refused."""

    def __init__(self, folder: Path, identity: dict[str, Any], keep: int) -> None:
        self._folder, self._identity = folder, identity
        policy: Any = orbax.training.preservation_policies.LatestN(keep)
        self._store = orbax.training.Checkpointer(
            str(folder),
            preservation_policy=policy,
            cleanup_tmp_directories=True,  # What a process left when it was killed while saving.
        )
        self.latest: int | None = self._store.latest.step if self._store.latest else None
        if self.latest is not None:
            with self._reading():
                self._check(self._store.metadata(self.latest).custom_metadata)

    def restore(self, shapes: Run) -> Run:
        """The latest run, placed as `shapes` says, whatever devices saved it."""
        wanted = _by_name(shapes)
        with self._reading():
            arrays: Any = self._store.load(self.latest, wanted)
        return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[name] for name in wanted])

    def save(self, step: int, run: Run) -> None:
        """Returns once the arrays are off the devices, and writes in the background."""
        metadata = {"version": VERSION, "identity": self._identity}
        with self._writing():
            self._store.save_async(step, _by_name(run), force=True, custom_metadata=metadata)
        self.latest = step

    def wait(self) -> None:
        with self._writing():
            self._store.wait()

    def close(self) -> None:
        with self._writing():
            self._store.close()

    def _check(self, metadata: Any) -> None:
        if metadata["version"] > VERSION:
            raise EverLightError(
                f"{self._folder}: checkpoints of format {metadata['version']}, and this release "
                f"reads up to {VERSION}. Upgrade everlight-jax."
            )
        saved = metadata["identity"]
        conflicts = [
            f"{key} was {saved.get(key)!r} and is now {self._identity.get(key)!r}"
            for key in sorted(saved | self._identity)
            if saved.get(key) != self._identity.get(key)
        ]
        if conflicts:
            raise UsageError(
                f"{self._folder}: belongs to another run: {'; '.join(conflicts[:3])}. "
                "Repeat that run's options, or choose another --workdir."
            )

    def _reading(self) -> AbstractContextManager[None]:
        remedy = "Delete it to resume from the checkpoint before."
        return _explained(f"{self._folder / str(self.latest)}: cannot be restored", remedy)

    def _writing(self) -> AbstractContextManager[None]:
        return _explained(f"{self._folder}: cannot be written", "Check the free space.")


class WeightsWriter:
    """Puts one stage into the workdir's weights file, in the background, and keeps the others."""

    def __init__(self, workdir: Path, stage: str, model: dict[str, Any]) -> None:
        self.path, self._stage, self._model = workdir / WEIGHTS, stage, model
        self._others()  # A damaged file should stop the run now, not at its end.
        self._pool = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def write(self, params: Any) -> None:
        self.wait()
        self._pending = self._pool.submit(self._write, params)

    def close(self) -> None:
        self._pool.shutdown()
        self.wait()

    def _write(self, params: Any) -> None:
        # Another stage may be training in the same workdir.
        with self.path.with_name(".weights.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            save_weights(
                self.path, self._others() | {self._stage: StageWeights(self._model, params)}
            )

    def _others(self) -> dict[str, StageWeights]:
        return load_weights(self.path).stages if self.path.exists() else {}

    def wait(self) -> None:
        if self._pending:
            self._pending.result()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a folder that another run is training in. The lock ends with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise EverLightError(
                f"{folder}: another run is training here. Stop it, or choose another --workdir."
            ) from error
        yield


@contextmanager
def _explained(failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except EverLightError:
        raise
    except Exception as error:  # Orbax and TensorStore raise bare exceptions too.
        raise EverLightError(f"{failure} ({str(error)[:200]}). {remedy}") from error


def _by_name(run: Run) -> dict[str, Any]:
    """Flat, so that a checkpoint does not depend on the classes of the optimisers' states."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(run)
    }
