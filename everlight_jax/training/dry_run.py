"""What a training step would cost, found by compiling it. No data is read and nothing is run."""

import math
import re
from collections.abc import Sequence
from typing import Any

import jax
from ml_collections import ConfigDict

from everlight_jax.backend import forms_for
from everlight_jax.training.programs import STEP, Programs
from everlight_jax.training.sharding import Layout
from everlight_jax.training.stage import Stage

# An instruction that moves data between devices, and an array in its result, such as f32[3,512].
COLLECTIVE = re.compile(
    r" = (.+?) (?:all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-done)?\("
)
ARRAY = re.compile(r"[a-z]+(\d*)\[([\d,]*)\]")


def dry_run(
    stage: Stage, config: ConfigDict, devices: Sequence[Any], platform: str | None = None
) -> dict[str, str]:
    """A table of sizes and costs. The steps are also lowered for `platform`, present or not."""
    layout = Layout(devices, config.batch_size, config.shard_state)
    programs = Programs(stage, config, layout)
    state = programs.run.state
    held = sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(state)
    )
    table = {
        "Batch": f"{config.batch_size}, or {config.batch_size // len(devices)} a device",
        "Parameters": f"{_count(state['params']):,}",
        "Frozen parameters": f"{_count(programs.frozen):,}",
        "Values in a checkpoint": ", ".join(f"{key} {_count(state[key]):,}" for key in state),
        "State on a device": f"{held / 1e6:,.1f} MB",
    }
    with forms_for(platform):
        steps = programs.steps()
        is_absent = platform and platform != devices[0].platform
        if is_absent:
            programs.steps("cuda" if platform == "gpu" else platform)
    for every, lowered in steps.items():
        compiled = lowered.compile()
        cost: Any = compiled.cost_analysis()
        memory: Any = compiled.memory_analysis()
        size = memory.argument_size_in_bytes + memory.output_size_in_bytes
        size += memory.temp_size_in_bytes - memory.alias_size_in_bytes
        name = "Step" if every == STEP else f"Extra step, every {every}"
        table[f"{name}, on a device"] = (
            f"{cost['flops'] / 1e9:,.2f} GFLOP, {size / 1e6:,.1f} MB of memory, "
            f"{_exchanged(compiled.as_text() or '') / 1e6:,.1f} MB exchanged"
        )
    if is_absent:
        table[f"Lowers for {platform}"] = f"yes; the costs above are for {devices[0].platform}"
    return table


def _exchanged(program: str) -> int:
    """The bytes that come out of a compiled program's collectives: mostly summed gradients."""
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for result in COLLECTIVE.findall(program)
        for bits, shape in ARRAY.findall(result)
    )


def _count(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))
