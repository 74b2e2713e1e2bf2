"""The names and operands of SPIR-V, from the Khronos grammar."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_dxil.errors import InputError, nearest_names
from pytest_dxil.spirv.errors import SpirvError
from pytest_dxil.spirv.locate import CORE_GRAMMAR, find_grammar_folder


@dataclass(frozen=True, slots=True)
class Slot:
    kind: str
    quantifier: str = ""
    """"?" if it may be left out, "*" if it repeats."""


@dataclass(frozen=True, slots=True)
class Named:
    """An opcode or an enumerant, with the operands that follow it."""

    name: str
    value: int
    slots: tuple[Slot, ...]


@dataclass(frozen=True, slots=True)
class Names:
    what: str
    by_name: Mapping[str, Named]
    by_value: Mapping[int, Named]

    def __getitem__(self, name: str) -> Named:
        if name not in self.by_name:
            nearest = ", ".join(nearest_names(name, self.by_name))
            raise SpirvError(f"unknown {self.what} '{name}'" + (nearest and f"; the nearest names are {nearest}"))
        return self.by_name[name]


@dataclass(frozen=True, slots=True)
class Grammar:
    opcodes: Names
    enums: Mapping[str, Names]
    masks: frozenset[str]
    """The enums whose values are bits."""
    pairs: Mapping[str, tuple[Slot, ...]]


@functools.cache
def core_grammar() -> Grammar:
    grammar = _read(find_grammar_folder() / CORE_GRAMMAR)
    kinds = {kind["kind"]: kind for kind in grammar["operand_kinds"]}
    return Grammar(
        _instructions("opcode", grammar),
        {
            name: _names(name, kind["enumerants"], "enumerant", "value", "parameters")
            for name, kind in kinds.items()
            if "enumerants" in kind
        },
        frozenset(name for name, kind in kinds.items() if kind["category"] == "BitEnum"),
        {name: tuple(map(Slot, kind["bases"])) for name, kind in kinds.items() if "bases" in kind},
    )


@functools.cache
def extended_instructions(imported: str) -> Names | None:
    """Return the instructions of a set such as "GLSL.std.450", if the headers have them."""
    stem = "extinst." + imported.lower().replace("_", "-")
    for path in sorted(find_grammar_folder().glob("extinst.*.grammar.json")):
        if path.name.startswith(f"{stem}."):
            return _instructions(f"{imported} instruction", _read(path))
    return None


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"the grammar cannot be read ({error}): install spirv-headers again", path) from None


def _instructions(what: str, grammar: Any) -> Names:
    return _names(what, grammar["instructions"], "opname", "opcode", "operands")


def _names(what: str, rows: list[dict[str, Any]], name_key: str, value_key: str, slots_key: str) -> Names:
    by_name: dict[str, Named] = {}
    by_value: dict[int, Named] = {}
    for row in rows:
        slots = tuple(Slot(slot["kind"], slot.get("quantifier", "")) for slot in row.get(slots_key, ()))
        named = Named(row[name_key], int(str(row[value_key]), 0), slots)
        by_name.update(dict.fromkeys([named.name, *row.get("aliases", ())], named))
        by_value.setdefault(named.value, named)
    return Names(what, by_name, by_value)
