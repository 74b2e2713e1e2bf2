"""Pairs a block's old directives with its new checks, so that patterns and variable names that still hold can stay."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import digits

from pytest_dxil import diff
from pytest_dxil.checks import Check, Value
from pytest_dxil.checks.render import render, wildcard
from pytest_dxil.checks.writer import Binding, Identity, Writer, identity
from pytest_dxil.features.update.edits import pair_by_likeness
from pytest_dxil.features.update.pattern import Part, parts_of, spans, squeeze
from pytest_dxil.filecheck.records import Directive

Votes = Counter[tuple[Identity, str]]

_SLACK = 3
"""A line with a person's regex has a shape of its own, and must be found among lines that came and went."""
_VARIABLE = "\0"
_EDGES = re.compile(r"^\{\{\^\}\}|\{\{[$ ]\}\}$")


class OldLine:
    def __init__(self, directive: Directive) -> None:
        self.directive = directive
        self.parts = parts_of(directive)
        self.variables = [part for part in self.parts if part.name]
        self.pattern = "".join(_VARIABLE if part.name else part.source for part in self.parts)
        self.shape = squeeze(_EDGES.sub("", self.pattern))
        self.edges = len(_EDGES.findall(self.pattern))


class NewLine:
    def __init__(self, check: Check) -> None:
        self.check = check
        self.values = [piece for piece in check.pieces if isinstance(piece, Value) and piece.name]
        self.pattern = render(check.pieces, lambda value: _VARIABLE if value.name else wildcard(value))
        self.shape = squeeze(_EDGES.sub("", self.pattern.strip())).strip(" ")
        self.edges = len(_EDGES.findall(self.pattern.strip()))


@dataclass(frozen=True, slots=True)
class Pair:
    old: OldLine | None
    new: NewLine | None


def align(old: Sequence[OldLine], new: Sequence[NewLine]) -> list[Pair]:
    """Pair the lines that stand for the same instruction, whether or not it has changed."""
    names = {identity(value): value.name for line in new for value in line.values}
    by_shape = list(_align(old, new, [line.shape for line in old], [line.shape for line in new]))
    if all(pair.old and pair.new for pair in by_shape):
        return by_shape
    # Among many lines of one shape, only the operands tell which were added or removed.
    best = by_shape
    for guess in (names, elect(count_votes(by_shape))):
        old_keys = [(line.shape, *(part.name for part in line.variables)) for line in old]
        new_keys = [(line.shape, *(guess.get(identity(value), "") for value in line.values)) for line in new]
        best = max(best, list(_align(old, new, old_keys, new_keys)), key=_unchanged_lines)
    return best


def _unchanged_lines(pairs: Sequence[Pair]) -> int:
    names = elect(count_votes(pairs))
    return sum(
        pair.old.shape == pair.new.shape
        and [part.name for part in pair.old.variables] == [names.get(identity(value)) for value in pair.new.values]
        for pair in pairs
        if pair.old and pair.new
    )


def _align(
    old: Sequence[OldLine], new: Sequence[NewLine], old_keys: Sequence[Hashable], new_keys: Sequence[Hashable]
) -> Iterator[Pair]:
    if old_keys == new_keys:
        yield from map(Pair, old, new)
        return
    i = j = 0
    for at_old, at_new in (*diff.pairs(old_keys, new_keys), (len(old), len(new))):
        if (i, j) != (at_old, at_new):
            yield from _pair_by_likeness(old[i:at_old], new[j:at_new])
        i, j = at_old + 1, at_new + 1
        yield from map(Pair, old[at_old:i], new[at_new:j])


def _pair_by_likeness(old: Sequence[OldLine], new: Sequence[NewLine]) -> Iterator[Pair]:
    for gone, come in pair_by_likeness([line.shape for line in old], [line.shape for line in new], slack=_SLACK):
        yield from (
            Pair(*pair) for pair in itertools.zip_longest(old[gone.start : gone.stop], new[come.start : come.stop])
        )


def count_votes(pairs: Iterable[Pair]) -> Votes:
    """Count how often each value stands where each old name stood."""
    votes: Votes = Counter()
    old_names: set[str] = set()
    values = {}
    for pair in pairs:
        old_names.update(part.name for part in (pair.old.variables if pair.old else ()))
        values.update({identity(value): value.name for value in (pair.new.values if pair.new else ())})
        if pair.old and pair.new:
            for part, value, weight in _counterparts(pair.old, pair.new):
                votes[identity(value), part.name] += weight
    stems = {(value_identity, name.rstrip(digits)) for value_identity, name in votes}
    for value_identity, name in values.items():
        if name in old_names:
            # A name that a person gave the value says more than a number, which may have shifted.
            is_numbered = name[-1].isdigit() and (value_identity, name.rstrip(digits)) in stems
            votes[value_identity, name] += 1 if is_numbered or not re.search("[a-zA-Z]", value_identity[1]) else 5
    return votes


def _counterparts(old: OldLine, new: NewLine) -> Iterator[tuple[Part, Value, int]]:
    if old.shape == new.shape:
        yield from ((part, value, 4) for part, value in zip(old.variables, new.values, strict=False))
        return
    before, after = (re.findall(r"\w+|\S", line.shape) for line in (old, new))
    for i, j in diff.pairs(before, after):
        if before[i] == _VARIABLE:
            part, value = old.variables[before[:i].count(_VARIABLE)], new.values[after[:j].count(_VARIABLE)]
            if part.kind == "use" or part.regex[:1] not in "%!" or value.text[:1] == part.regex[:1]:
                yield part, value, 2


def elect(votes: Mapping[tuple[Identity, str], int]) -> dict[Identity, str]:
    """Give each old name to at most one value."""
    names: dict[Identity, str] = {}
    taken = set()
    for (value_identity, name), _ in sorted(votes.items(), key=lambda vote: -vote[1]):
        if value_identity not in names and name not in taken:
            names[value_identity] = name
            taken.add(name)
    return names


class Keeper(Writer):
    """A writer that also follows the variables of the old patterns that stay."""

    def __init__(
        self,
        bindings: Mapping[str, Binding],
        names: Mapping[Identity, str],
        reserved: set[str],
        prefixes: Sequence[str],
        *,
        strict: bool,
        scoped: bool,
    ) -> None:
        super().__init__(bindings, names, reserved, prefixes, scoped=scoped)
        self._texts = {name: binding.text for name, binding in bindings.items()}
        self._owners = {name: value for value, name in names.items()}
        self._strict = strict

    def keep(self, old: OldLine, new: NewLine, *, whole: bool = True) -> bool:
        """Take the old pattern for this line, if it matches it and ties the same values together."""
        found = self._captures(old, new, whole) if old.directive.kind == new.check.kind else None
        if found is None:
            return False
        defined: dict[str, Binding] = {}
        for part, binding in found:
            if part.kind == "use":
                held = defined.get(part.name) or self._bindings.get(part.name)
                if not held or held.text != binding.text:
                    return False
            elif self._may_define(part.name, binding, defined):
                defined[part.name] = binding
            else:
                return False
        for name, binding in defined.items():
            self._bind(name, binding)
        return True

    def pass_over(self, old: OldLine, new: NewLine | None) -> None:
        """Follow an old pattern that stays whatever it leaves unchecked."""
        if not (new and self.keep(old, new, whole=False)):
            for part in old.variables:
                if part.kind == "definition":
                    self._bind(part.name, Binding("", None))

    def _may_define(self, name: str, binding: Binding, in_line: Mapping[str, Binding]) -> bool:
        if binding.value is None:
            return name not in self._owners or self._owners[name][1] in binding.text
        is_shared = binding.value[2]
        known = binding in in_line.values() or self._holder(binding.value)
        return self._names.get(binding.value) == name and (is_shared or not known)

    def _captures(self, old: OldLine, new: NewLine, whole: bool) -> list[tuple[Part, Binding]] | None:
        if old.pattern == new.pattern.strip(" \t") if self._strict else old.shape == new.shape:
            pairs = list(zip(old.variables, new.values, strict=False))
            if all(part.kind == "use" or len(value.text) in part.ends(value.text, 0, {}) for part, value in pairs):
                return [(part, Binding(value.text, identity(value))) for part, value in pairs]
        text, values = self._flatten(new)
        found = spans(old.parts, text, self._texts, whole=whole, strict=self._strict)
        if found is None:
            return None
        captures = [(part, span) for part, span in zip(old.parts, found, strict=True) if part.name]
        # `%.*` can swallow what was added to the line, and then the variable holds more than its value.
        if any(span not in values and " " in text[slice(*span)] for _, span in captures):
            return None
        return [(part, Binding(text[slice(*span)], values.get(span))) for part, span in captures]

    def _flatten(self, line: NewLine) -> tuple[str, dict[tuple[int, int], Identity]]:
        text = ""
        values = {}
        for piece in line.check.pieces:
            if isinstance(piece, str):
                text = (text + piece if self._strict else squeeze(text + piece)).lstrip(" \t")
                continue
            if piece.name:
                values[len(text), len(text) + len(piece.text)] = identity(piece)
            text += piece.text
        return text.rstrip(" \t"), values

    def _bind(self, name: str, binding: Binding) -> None:
        super()._bind(name, binding)
        self._texts[name] = binding.text
