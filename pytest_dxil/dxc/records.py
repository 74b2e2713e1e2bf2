"""The values that the `dxc` fixture returns. Users keep their `repr` in snapshots, so it must not change."""

from __future__ import annotations

import dataclasses
import os
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar

_Value = TypeVar("_Value")

# The place is in one of the three forms of -fdiagnostics-format. The validator may give a function, or nothing.
_DIAGNOSTIC = re.compile(
    r"""(?: (?P<file>\S.*?) (?::|\(|\ \+) (?P<line>\d+) (?:[:,](?P<column>\d+))? \)? \ ?: \ + | Function:\ .*?:\ )?
    (?:fatal\ )? (?P<level>error|warning|note): \ (?P<text>.*)""",
    re.VERBOSE,
)
_CARET_LINE = re.compile(r"[ ~]*\^[ ~]*")
_NOT_OF_THE_SHADER = re.compile(r"DXIL(\.dll| signing library .*) not found|validation errors$")
"""The notice about signing, and the heading of the validator's errors."""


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
        __tracebackhide__ = True
        present = ", ".join(self) or "none"
        raise KeyError(f"{name} is not there, and DXC drops resources that are never used. There are: {present}")

    def __repr__(self) -> str:
        return _block("{", [f"{name!r}: {value!r}" for name, value in self.items()], "}")


class Lines(list[str]):
    """Lines of text, whose `repr` gives each a line."""

    def __repr__(self) -> str:
        return _block("[", list(map(repr, self)), "]")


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


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnostic(Record):
    file: str | None = None
    """With `/`, and relative to the folder of the compile if it is under it."""
    line: int | None = None
    column: int | None = None
    text: str

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line, self.column) if part is not None)
        return f"{place} {self.text}".lstrip()


def read_diagnostics(text: str, level: str, folder: Path) -> list[Diagnostic]:
    """`level` is `error` or `warning`."""
    lines = text.split("\n")
    diagnostics = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        found = None if _CARET_LINE.fullmatch(following) else _DIAGNOSTIC.fullmatch(line)  # Quoted source has a caret.
        if found and found["level"] == level and not _NOT_OF_THE_SHADER.match(found["text"]):
            file = found["file"] and _portable(found["file"], folder)
            row, column = (int(found[name]) if found[name] else None for name in ("line", "column"))
            diagnostics.append(Diagnostic(file=file, line=row, column=column, text=found["text"]))
    return diagnostics


def _portable(file: str, folder: Path) -> str:
    path = Path(os.path.normpath(file))
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


@dataclass(frozen=True, kw_only=True, repr=False)
class Binding(Record):
    kind: str
    """As declared, without a template's arguments: `Texture2D`, `RWStructuredBuffer`, `SamplerState`, `cbuffer`."""
    register_type: str
    """`t`, `u`, `b` or `s`."""
    register: int | None
    """None in a library that leaves it to the linker."""
    space: int | None
    count: int | None = 1
    """None for an array with no bound."""
    has_counter: bool = False


@dataclass(frozen=True, kw_only=True, repr=False)
class Member(Record):
    type: str
    """Of one element, if it is an array: `float4`, `float4x4`, or a struct's name."""
    offset: int
    """From the start of the buffer or struct that holds it."""
    size: int
    """Of all its elements, without the padding after the last."""
    elements: int = 0
    """0 if it is no array. The dimensions are multiplied."""
    row_major: bool = False
    bits: tuple[int, int] | None = None
    """The first bit and the width of a bit-field. Its offset and size are those of the word that holds it."""
    members: ByName[Member] = field(default_factory=ByName)


@dataclass(frozen=True, kw_only=True, repr=False)
class Layout(Record):
    size: int
    """A constant buffer's is padded to 16 bytes. A structured buffer's is its stride."""
    members: ByName[Member]


@dataclass(frozen=True, kw_only=True, repr=False)
class SignatureElement(Record):
    semantic: str
    """In upper case, without its index."""
    index: int
    type: str
    register: int | None
    """None for one that is not packed, such as the depth."""
    components: str
    """Its place in the register, such as `zw`."""
    stream: int = 0


@dataclass(frozen=True, kw_only=True, repr=False)
class DescriptorRange(Record):
    kind: str
    """`SRV`, `UAV`, `CBV` or `Sampler`."""
    register: int
    space: int
    count: int | None = 1
    """None if it has no bound."""
    offset: int | None = None
    """From the start of the table. None if it follows the range before."""
    flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class RootParameter(Record):
    kind: str
    """`DescriptorTable`, `RootConstants`, `CBV`, `SRV` or `UAV`."""
    register: int | None = None
    space: int | None = None
    constants: int = 0
    """How many 32-bit values `RootConstants` holds."""
    flags: tuple[str, ...] = ()
    visibility: str = "ALL"
    ranges: tuple[DescriptorRange, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class StaticSampler(Record):
    """The defaults are HLSL's."""

    register: int
    space: int
    filter: str = "ANISOTROPIC"
    address: tuple[str, ...] = ("WRAP", "WRAP", "WRAP")
    mip_lod_bias: float = 0.0
    max_anisotropy: int = 16
    comparison: str = "LESS_EQUAL"
    border_color: str = "OPAQUE_WHITE"
    min_lod: float = 0.0
    max_lod: float = 3.4028234663852886e38
    visibility: str = "ALL"


@dataclass(frozen=True, kw_only=True, repr=False)
class RootSignature(Record):
    version: str
    flags: tuple[str, ...] = ()
    parameters: tuple[RootParameter, ...] = ()
    static_samplers: tuple[StaticSampler, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Reflection(Record):
    stage: str | None = None
    """As the database spells it: `pixel`, `compute`, `library`. None for a root signature alone."""
    bindings: ByName[Binding] = field(default_factory=ByName)
    cbuffers: ByName[Layout] = field(default_factory=ByName)
    structured_buffers: ByName[Layout] = field(default_factory=ByName)
    inputs: tuple[SignatureElement, ...] = ()
    outputs: tuple[SignatureElement, ...] = ()
    patch_constants: tuple[SignatureElement, ...] = ()
    """Of a mesh shader, the outputs for each primitive."""
    thread_group_size: tuple[int, ...] | None = None
    feature_flags: tuple[str, ...] = ()
    """The optional features that the device must have, such as `WaveOps`."""
    root_signature: RootSignature | None = None
    functions: ByName[Reflection] = field(default_factory=ByName)
    """Of a library, what each function uses."""
