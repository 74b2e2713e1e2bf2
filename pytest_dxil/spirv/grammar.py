"""Finds SPIRV-Tools and the Khronos grammar, and reads the names and operands of SPIR-V from that."""

from __future__ import annotations

import functools
import json
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_dxil.errors import InputError, nearest_names

INSTALL_TOOLS = "install SPIRV-Tools 2023.1 or later (spirv-tools on Debian, Ubuntu, conda-forge and Homebrew)"
CORE_GRAMMAR = "spirv.core.grammar.json"
_TOOLS = ("spirv-as", "spirv-dis", "spirv-val")
_PREFIXES = (sys.prefix, "/usr", "/usr/local", "/opt/homebrew")


class SpirvError(InputError):
    """The writer or SPIRV-Tools refused an instruction or a module."""


def is_available() -> bool:
    """Say whether SPIRV-Tools and the grammar are both installed."""
    try:
        return all([*map(find_tool, _TOOLS), find_grammar_folder()])
    except InputError:
        return False


def find_tool(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if not path:
        raise InputError(f"{name} is not on PATH: {INSTALL_TOOLS}")
    return path


def find_grammar_folder() -> Path:
    """The headers that came with the tools go first, so that both know the same names."""
    tool = shutil.which("spirv-dis")
    prefixes = [tool and Path(tool).resolve().parent.parent, os.environ.get("VULKAN_SDK"), *_PREFIXES]
    for prefix in filter(None, prefixes):
        folder = Path(str(prefix), "include", "spirv", "unified1")
        if (folder / CORE_GRAMMAR).is_file():
            return folder
    raise InputError(
        f"found no include/spirv/unified1/{CORE_GRAMMAR}: install the Khronos headers "
        "(spirv-headers on Debian, Ubuntu, conda-forge and Homebrew), or set VULKAN_SDK"
    )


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
