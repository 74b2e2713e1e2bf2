"""The kinds of field that runtime data has. Each knows its size and how to print itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from pytest_dxil.dxc.printers import text
from pytest_dxil.dxc.reflection import enums


@dataclass(frozen=True)
class Rows:
    """The content of one table."""

    data: bytes = b""
    count: int = 0
    stride: int = 0

    def __getitem__(self, index: int) -> bytes:
        """Return a row, which is empty for a null or stray reference."""
        return self.data[index * self.stride : (index + 1) * self.stride]


@dataclass
class Printing:
    """The pools and tables that fields refer to, and the page that they print on."""

    strings: str
    indices: tuple[int, ...]
    tables: Mapping[Table, Rows]
    page: text.Page = field(default_factory=text.Page)
    expanded: set[tuple[Table, int]] = field(default_factory=set)
    """A row is spelt out only where it is first referred to."""

    def quoted(self, offset: int) -> str:
        end = self.strings.find("\0", offset)
        return f'"{text.escaped(self.strings[offset:end])}"' if end >= 0 else "<null string pointer>"

    def array(self, start: int) -> tuple[int, ...]:
        """Return the counted run of numbers at `start`, or nothing if there is none."""
        if start < len(self.indices) and start + self.indices[start] < len(self.indices):
            return self.indices[start + 1 : start + 1 + self.indices[start]]
        return ()


class Field:
    size = 4

    def print(self, out: Printing, depth: int, label: str, row: bytes, offset: int) -> None:
        """Print the field that is at `offset` in `row`."""
        self.print_number(out, depth, label, int.from_bytes(row[offset : offset + self.size], "little"))

    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        raise NotImplementedError


class Number(Field):
    def __init__(self, size: int = 4, spell: Callable[[int], str] = str) -> None:
        self.size = size
        self._spell = spell

    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        out.page.add(depth, f"{label}: {self._spell(number)}")


def enumerator(names: enums.Names, size: int = 4) -> Number:
    return Number(size, partial(enums.enumerator, names))


def flags(names: enums.Names, size: int = 4) -> Number:
    return Number(size, partial(text.flags, names))


class String(Field):
    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        out.page.add(depth, f"{label}: {out.quoted(number)}")


class Strings(Field):
    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        offsets = out.array(number)
        if not offsets:
            out.page.add(depth, f"{label}: <string[0]> = {{}}")
            return
        out.page.add(depth, f"{label}: <{number}:string[{len(offsets)}]> = {{")
        out.page.add(depth + 1, *(f"[{place}]: {out.quoted(offset)}" for place, offset in enumerate(offsets)))
        out.page.add(depth, "}")


class Numbers(Field):
    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        values = out.array(number)
        out.page.add(depth, f"{label}: <{number}:array[{len(values)}]> = {{ {', '.join(map(str, values))} }}")


class Record(Field):
    """Fields one after another. None of DXC's records has padding but at its end."""

    def __init__(self, name: str, /, **fields: Field) -> None:
        self.name = name
        self.fields = fields
        self._placed: list[tuple[str, Field, int]] = []
        end = 0
        for label, member in fields.items():
            self._placed.append((label, member, end))
            end += member.size
        self.size = -(-end // 4) * 4

    def print(self, out: Printing, depth: int, label: str, row: bytes, offset: int) -> None:
        out.page.add(depth, f"{label}: <{self.name}>")
        self.print_fields(out, depth + 1, row, offset)

    def print_fields(self, out: Printing, depth: int, row: bytes, offset: int = 0) -> None:
        for label, member, start in self._placed:
            member.print(out, depth, label, row, offset + start)


class Union(Field):
    """One of several fields, each with its own label. The enumerator at `tag_offset` in the row chooses."""

    def __init__(self, tag_offset: int, tags: enums.Names, /, **cases: tuple[str, Field]) -> None:
        self._tag = slice(tag_offset, tag_offset + 4)
        self._cases = {value: cases[name] for value, name in tags.items() if name in cases}
        self.size = max(member.size for _, member in cases.values())

    def print(self, out: Printing, depth: int, label: str, row: bytes, offset: int) -> None:
        if case := self._cases.get(int.from_bytes(row[self._tag], "little")):
            case[1].print(out, depth, case[0], row, offset)


class Table(Field):
    """A table's name and the versions of its record, oldest first. As a field it is a reference to one row."""

    def __init__(self, name: str, *versions: Record) -> None:
        self.name = name
        self.versions = versions

    def record_of(self, stride: int) -> Record | None:
        """Return the newest version that fits in a row."""
        return next((record for record in reversed(self.versions) if record.size <= stride), None)

    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        row = out.tables.get(self, Rows())[number]
        record = self.record_of(len(row))
        if record is None:
            out.page.add(depth, f"{label}: <{number}:{self.versions[0].name}> = <nullptr>")
        elif (self, number) in out.expanded:
            out.page.add(depth, f"{label}: <{number}:{record.name}>")
        else:
            out.expanded.add((self, number))
            out.page.add(depth, f"{label}: <{number}:{record.name}> = {{")
            record.print_fields(out, depth + 1, row)
            out.page.add(depth, "}")


class References(Field):
    def __init__(self, table: Table) -> None:
        self._table = table

    def print_number(self, out: Printing, depth: int, label: str, number: int) -> None:
        rows = out.array(number)
        kind = f"RecordArrayRef<{self._table.versions[0].name}>[{len(rows)}]"
        if not rows:
            out.page.add(depth, f"{label}: <{kind}> = {{}}")
            return
        out.page.add(depth, f"{label}: <{number}:{kind}>  = {{")
        for place, row in enumerate(rows):
            self._table.print_number(out, depth + 1, f"[{place}]", row)
        out.page.add(depth, "}")
