"""Frozen, hashable settings from the nested dictionaries that are stored with the weights."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

Settings = TypeVar("Settings")


def from_config(cls: type[Settings], config: Mapping[str, Any]) -> Settings:
    """Fields that are dataclasses themselves are built from dictionaries, and lists are tuples."""
    types = {field.name: field.type for field in dataclasses.fields(typing.cast(Any, cls))}

    def built(name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return from_config(typing.cast(Any, types[name]), value)
        return tuple(value) if isinstance(value, list) else value

    return cls(**{name: built(name, value) for name, value in config.items() if name != "kind"})
