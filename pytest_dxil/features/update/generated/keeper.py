"""Decides whether an old pattern still describes its line, so that it can stay as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_dxil.checks.writer import Binding, Identity, Writer, identity
from pytest_dxil.features.update.generated.naming import NewLine, OldLine
from pytest_dxil.features.update.pattern import Part, spans, squeeze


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

    def _bind(self, name: str, binding: Binding) -> None:
        super()._bind(name, binding)
        self._texts[name] = binding.text
