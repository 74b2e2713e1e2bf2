"""Writes a block's patterns. An old pattern that still describes its line stays as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import fresh_name, render, wildcard
from pytest_dxil.update.generated.naming import Identity, NewLine, OldLine, identity
from pytest_dxil.update.pattern import Part, spans, squeeze


@dataclass(frozen=True, slots=True)
class Binding:
    """What a variable holds. An old pattern may capture text that is no value of ours."""

    text: str
    value: Identity | None


class Writer:
    """Takes a block's lines in order, and follows what FileCheck's variables hold after each."""

    def __init__(
        self,
        bindings: Mapping[str, Binding],
        names: Mapping[Identity, str],
        reserved: set[str],
        prefixes: Sequence[str],
        strict: bool,
    ) -> None:
        """`names` are the old names for values. No other value gets one that is `reserved`."""
        self.defined: dict[str, Binding] = {}
        self._bindings = dict(bindings)
        self._texts = {name: binding.text for name, binding in bindings.items()}
        self._holders = {binding.value: name for name, binding in bindings.items()}
        self._names = names
        self._owners = {name: value for value, name in names.items()}
        self._taken = {*reserved, *bindings, *names.values()}
        self._prefixes = prefixes
        self._strict = strict

    def write(self, line: NewLine) -> str:
        return render(line.check.pieces, self._spell, self._prefixes)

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
            if all(part.kind == "use" or part.matcher({}).fullmatch(value.text) for part, value in pairs):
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

    def _holder(self, value: Identity) -> str | None:
        for name in (self._names.get(value), self._holders.get(value)):
            if name in self._bindings and self._bindings[name].value == value:
                return name
        return None

    def _spell(self, value: Value) -> str:
        if not value.name:
            return wildcard(value)
        if holder := self._holder(identity(value)):
            return f"[[{holder}]]"
        name = self._names.get(identity(value))
        if name is None or name in self.defined:
            name = fresh_name(value.name, self._taken)
        self._bind(name, Binding(value.text, identity(value)))
        return f"[[{name}:{value.regex}]]"

    def _bind(self, name: str, binding: Binding) -> None:
        self.defined[name] = self._bindings[name] = binding
        self._texts[name] = binding.text
        self._holders[binding.value] = name
        self._taken.add(name)
