"""The bases of the `dxc` fixture's values. Users keep their `repr` in snapshots, so it must not change."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeVar

_Value = TypeVar("_Value")


class Record:
    """A dataclass whose `repr` leaves out defaults, and gives each record in it a line, so that a diff is short."""

    def __repr__(self) -> str:
        own: Any = self
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(own))
        shown = {field.name: value for field, value in values if value != _default(field)}
        return call_text(type(self).__name__, shown)


class ByName(dict[str, _Value]):
    """A dict, in the shader's order, whose KeyError says what is there."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, _Value]]) -> ByName[_Value]:
        """A name that comes again, as from another namespace, is `name#2`."""
        found: ByName[_Value] = cls()
        for name, value in pairs:
            key, number = name, 1
            while key in found:
                number += 1
                key = f"{name}#{number}"
            found[key] = value
        return found

    def __missing__(self, name: str) -> NoReturn:
        present = ", ".join(self) or "none"
        raise KeyError(f"{name} is not there, and DXC drops resources that are never used. There are: {present}")

    def __repr__(self) -> str:
        return _block("{", [f"{name!r}: {value!r}" for name, value in self.items()], "}")


def call_text(name: str, fields: Mapping[str, object]) -> str:
    lines = [f"{key}={_text(value)}" for key, value in fields.items()]
    return _block(f"{name}(", lines, ")") if any("\n" in line for line in lines) else f"{name}({', '.join(lines)})"


def _text(value: object) -> str:
    if isinstance(value, tuple | list) and value and isinstance(value[0], Record):
        opening, closing = "()" if isinstance(value, tuple) else "[]"
        return _block(opening, list(map(repr, value)), closing)
    return repr(value)


def _block(opening: str, items: list[str], closing: str) -> str:
    body = "".join(textwrap.indent(f"{item},\n", "  ") for item in items)
    return f"{opening}\n{body}{closing}" if items else opening + closing


def _default(field: dataclasses.Field[Any]) -> object:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
