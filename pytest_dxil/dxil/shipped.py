"""The data that ships with the package: the model's records as JSON, one to a line, less DXC's sentences."""

from __future__ import annotations

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_dxil.dxil.model import Database

PATH = Path(__file__).with_name("shipped.json")
_LEFT_OUT = frozenset({"description", "remarks", "message", "from_checkout"})


def read(path: Path = PATH) -> Database:
    database: Database = _decoder(Database)(json.loads(path.read_bytes()))
    return database


def dump(database: Database) -> str:
    sections = []
    for name, value in _facts(database).items():
        if isinstance(value, tuple):
            rows = ",\n".join(json.dumps(row, default=_facts, separators=(",", ":")) for row in value)
            sections.append(f'"{name}": [\n{rows}\n]')
        else:
            sections.append(f'"{name}": {json.dumps(value)}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def _facts(record: Any) -> dict[str, Any]:
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return {field.name: value for field, value in values if field.name not in _LEFT_OUT and value != field.default}


@functools.cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda record: kind(**{name: fields[name](value) for name, value in record.items()})
    if typing.get_origin(kind) is tuple:
        item = _decoder(typing.get_args(kind)[0])
        return lambda items: tuple(map(item, items))
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        return _decoder(typing.get_args(kind)[0])  # None is a default, so it is never stored.
    return lambda value: value
