"""Turns checks into directives, and gives their values variables whose names tell a reader what they are."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_dxil.checks import Check, Value
from pytest_dxil.checks.render import LIT_KEYWORDS, Pieces, render, wildcard

Identity = tuple[str, str, bool]

_BACK_REFERENCES = 8
"""FileCheck can use a variable on the line that defines it only if it is among that line's first groups."""
_LONGEST = 32
_WORD = re.compile(r"[A-Z]*[a-z0-9]+|[A-Z]+(?![a-z])")


def identity(value: Value) -> Identity:
    return value.key, value.text, value.shared


@dataclass(frozen=True, slots=True)
class Binding:
    """What a variable holds. A pattern that a person wrote may capture text that is no value of ours."""

    text: str
    value: Identity | None


class Writer:
    """Takes one function's checks in order, and follows what FileCheck's variables hold after each.

    A variable is defined where its value is first mentioned. That is the value's definition, unless a branch or a phi
    refers ahead: then the definition has to match the variable, which ties the two just as well.
    """

    def __init__(
        self,
        bindings: Mapping[str, Binding] | None = None,
        names: Mapping[Identity, str] | None = None,
        reserved: Iterable[str] = (),
        prefixes: Sequence[str] = (),
        *,
        scoped: bool = False,
    ) -> None:
        """`names` are the old names for values. No other value gets one that is `reserved`.

        `scoped` is for `--enable-var-scope`, under which only a name with a `$` outlives a label.
        """
        self.defined: dict[str, Binding] = {}
        self._bindings = dict(bindings or {})
        self._holders = {binding.value: name for name, binding in self._bindings.items()}
        self._names = names or {}
        self._taken = {*reserved, *self._bindings, *self._names.values()}
        self._prefixes = prefixes
        self._scoped = scoped

    def for_next_function(self) -> Writer:
        shared = {name: held for name, held in self._bindings.items() if held.value and held.value[2]}
        return Writer(shared, prefixes=self._prefixes, scoped=self._scoped)

    def directive(self, prefix: str, check: Check) -> str:
        return f"{name_of(prefix, check)}: {self.pattern(check)}".rstrip()

    def exclusion(self, prefix: str, pieces: Pieces) -> str:
        return f"{prefix}-NOT: {render(pieces, wildcard, self._prefixes)}"

    def pattern(self, check: Check) -> str:
        groups = 0
        out_of_reach: set[Identity] = set()

        def spell(value: Value) -> str:
            nonlocal groups
            if value.name and identity(value) not in out_of_reach and (holder := self._holder(identity(value))):
                return f"[[{holder}]]"
            groups += 1
            if not value.name or identity(value) in out_of_reach:
                return wildcard(value)
            if groups > _BACK_REFERENCES:
                out_of_reach.add(identity(value))
            return f"[[{self._define(value)}:{value.regex}]]"

        return render(check.pieces, spell, self._prefixes)

    def _holder(self, value: Identity) -> str | None:
        for name in (self._names.get(value), self._holders.get(value)):
            if name in self._bindings and self._bindings[name].value == value:
                return name
        return None

    def _define(self, value: Value) -> str:
        name = self._names.get(identity(value))
        if name is None or name in self.defined:
            name = fresh_name(value.name, self._taken, "$" if self._scoped and value.shared else "")
        self._bind(name, Binding(value.text, identity(value)))
        return name

    def _bind(self, name: str, binding: Binding) -> None:
        self.defined[name] = self._bindings[name] = binding
        self._holders[binding.value] = name
        self._taken.add(name)


def name_of(prefix: str, check: Check) -> str:
    return prefix if check.kind == "PLAIN" else f"{prefix}-{check.kind}"


def fresh_name(wanted: str, taken: Container[str], sigil: str = "") -> str:
    """Return a valid name for a variable, as near to `wanted` as `taken` allows."""
    name = re.sub(r"\W", "_", wanted, flags=re.ASCII)
    if not name or name[0].isdigit():
        name = "_" + name
    name = f"{sigil}{name}_" if name.endswith(LIT_KEYWORDS) else sigil + name
    if name not in taken:
        return name
    stem = name.rstrip("0123456789")
    first = int(name[len(stem) :][-9:] or 0) + 1
    return next(f"{stem}{number}" for number in itertools.count(first) if f"{stem}{number}" not in taken)


def in_capitals(name: str) -> str:
    """Return `LOAD_INPUT` for `loadInput`, and `LR_PH` for `.lr.ph`. A name that says nothing, as `7`, gives none."""
    capitals = "_".join(_WORD.findall(name)).upper()[:_LONGEST].rstrip("_")
    return capitals if capitals[:1].isalpha() else ""


class Namer:
    """Numbers the values of one function that would have the same name: `FMUL`, `FMUL2`, `FMUL3`."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        self._uses[name] += 1
        gap = "_" if name[-1].isdigit() else ""
        return name if self._uses[name] == 1 else f"{name}{gap}{self._uses[name]}"
