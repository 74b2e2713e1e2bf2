"""Reads a command line as `dxc` and `dxr` do, and spells anew the options that reach the library."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_dxil.dxc import option_table as table
from pytest_dxil.dxc.option_table import CORE, DRIVER, SPECS, Spec

_LONGEST_SPELLING = max(map(len, SPECS))


class Option(NamedTuple):
    name: str
    """Without its `-` or `/`, and with an alias resolved. Empty for an input file."""
    values: tuple[str, ...]
    core_words: tuple[str, ...] = ()
    """What the library is given for it."""


class Options:
    """A parsed command line. It never raises: `unknown` and `missing` hold what was wrong."""

    def __init__(
        self, words: Sequence[str], readers: int = CORE | DRIVER, specs: Mapping[str, Spec] | None = None
    ) -> None:
        """`specs` is one library's own table, to be used in place of ours."""
        self._specs = specs
        self.items: list[Option] = []
        self.unknown: list[str] = []
        self.missing = ""
        """The last option, if the line ends before its values."""
        rest = iter(words)
        for word in rest:
            if word:
                self._read(word, rest, readers)
        self._last = {option.name: option for option in self.items}

    def add_input(self, path: str) -> None:
        """Add the input apart from the words, since a path may start like an option."""
        self.items.append(Option("", (path,)))
        self._last[""] = self.items[-1]

    def has(self, *names: str) -> bool:
        """Tell whether any of the options was given."""
        return not self._last.keys().isdisjoint(names)

    def value(self, name: str, default: str = "") -> str:
        """Return the option's last value."""
        return self._last[name].values[0] if name in self._last else default

    def values(self, name: str) -> list[str]:
        return [value for option in self.items if option.name == name for value in option.values]

    @property
    def input(self) -> str:
        return self.value("")

    @property
    def profile(self) -> str:
        return self.value("T")

    @property
    def entry(self) -> str:
        """The entry point that the executable passes on."""
        return "lib.no::entry" if self.profile.startswith("lib_") else self.value("E") or "main"

    @property
    def defines(self) -> list[str]:
        return [define for define in self.values("D") if define]

    @property
    def core_arguments(self) -> list[str]:
        return [word for option in self.items for word in option.core_words]

    def _read(self, word: str, rest: Iterator[str], readers: int) -> None:
        specs = self._specs
        for spelling, spec in _among(specs, word, readers) if specs else _candidates(word[:_LONGEST_SPELLING], readers):
            try:
                values = _take_values(spec, word[len(spelling) :], rest)
            except StopIteration:
                self.missing = word
                return
            if values is not None:
                self.items.append(_option(spec, spelling, values))
                return
        if word.startswith("-") and word != "-":
            self.unknown.append(word)
        else:  # An absolute path is an input, unless it starts like an option.
            self.items.append(Option("", (word,)))


@functools.lru_cache(maxsize=4096)
def _candidates(start: str, readers: int) -> list[tuple[str, Spec]]:
    return _among(SPECS, start, readers)


def _among(specs: Mapping[str, Spec], start: str, readers: int) -> list[tuple[str, Spec]]:
    """Return the options that a word with this start may be, longest first."""
    spellings = (start[:length] for length in range(len(start), 1, -1))
    return [(each, specs[each]) for each in spellings if each in specs and specs[each].readers & readers]


def _take_values(spec: Spec, joined: str, rest: Iterator[str]) -> tuple[str, ...] | None:
    """Return None if the text joined to the option's name means that this is another option."""
    if spec.kind == table.JOINED:
        return (joined,)
    if spec.kind == table.COMMA_JOINED:
        return tuple(filter(None, joined.split(",")))
    # One word may hold an option, spaces and its value.
    if spec.kind == table.JOINED_OR_SEPARATE or (spec.kind == table.SEPARATE and joined.startswith(" ")):
        return (joined.lstrip(" ") or next(rest),)
    if joined:
        return None
    return () if spec.kind == table.FLAG else tuple([next(rest) for _ in range(spec.value_count)])


@functools.lru_cache(maxsize=4096)
def _option(spec: Spec, spelling: str, values: tuple[str, ...]) -> Option:
    name = table.ALIASES.get(spec.name, spec.name)
    if not spec.readers & CORE:
        return Option(name, values)
    if name != spec.name:
        spelling = f"-{name}"
    is_joined = spec.kind in (table.JOINED, table.COMMA_JOINED)
    return Option(name, values, (spelling + ",".join(values),) if is_joined else (spelling, *values))
