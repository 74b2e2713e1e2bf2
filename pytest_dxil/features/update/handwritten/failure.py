"""One directive that fails: the lines that it may stand for, and the check file with an edit of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_dxil.checks.render import render, wildcard
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.checker import Checker, Mismatch
from pytest_dxil.features.update.document import Document, decode
from pytest_dxil.features.update.handwritten.changes import Change, Kind
from pytest_dxil.features.update.handwritten.refit import Refit, refit
from pytest_dxil.features.update.pattern import occurs, parts_of
from pytest_dxil.features.update.safety import without_folders
from pytest_dxil.filecheck.records import Directive


@dataclass(frozen=True, slots=True)
class Candidate:
    target: int
    """The index of the line of output."""
    pattern: str
    cost: int
    changes: Sequence[Change] = ()
    new_lines: Sequence[str] = ()
    """Lines before the target that need directives of their own."""
    doubt: str = ""
    """One that the changes alone do not show."""

    @property
    def kind(self) -> Kind:
        return Kind.OTHER if self.new_lines else max((change.kind for change in self.changes), default=Kind.FLAG)


def refusal_for(mismatch: Mismatch) -> InputError:
    if mismatch.excluded:
        cause = "the output has what a CHECK-NOT forbids, and that is never edited"
        return InputError(cause, line=mismatch.line or None)
    return InputError(f"FileCheck reports: {mismatch.message[:300]}", line=mismatch.line or None)


class Failure:
    def __init__(
        self, text: bytes, checker: Checker, mismatch: Mismatch, output: Sequence[str], folders: Sequence[str]
    ) -> None:
        self.text = text
        self.checker = checker
        self.mismatch = mismatch
        self.output = output
        self._folders = folders
        directives = checker.directives(text)
        index = next((index for index, found in enumerate(directives) if found.line == mismatch.line), None)
        if index is None or mismatch.excluded or mismatch.is_malformed or directives[index].kind in ("NOT", "BAD"):
            raise refusal_for(mismatch)
        self.directive = directives[index]
        self.parts = parts_of(self.directive)
        labels = [at for at, found in enumerate(directives) if found.kind == "LABEL"]
        start = max((at for at in labels if at < index), default=0)
        end = min((at for at in labels if at > index), default=len(directives))
        self.exclusions = [found for found in directives[start:end] if found.kind == "NOT"]
        self.earlier = [found for found in directives[start:index] if found.kind != "NOT"]
        self.later = [found for found in directives[index + 1 : end] if found.kind != "NOT"]
        self.other_labels = [directives[at] for at in labels if at != index]
        first = max(mismatch.after - (self.directive.kind in ("SAME", "DAG", "PLAIN", "COUNT")), 0)
        after = range(mismatch.after, len(output))
        stop = next((at for at in after if end < len(directives) and self.fits(directives[end], at)), len(output))
        self.window = range(first, stop)
        """The lines that FileCheck searches for it."""
        before = range(first - 1, -1, -1) if labels and labels[0] < index else ()
        self.section = range(next((at for at in before if self.fits(directives[start], at)), 0), stop)
        """The lines between its labels."""

    @property
    def name(self) -> str:
        return self.directive.prefix + ("" if self.directive.kind == "PLAIN" else f"-{self.directive.kind}")

    def fits(self, directive: Directive, index: int) -> bool:
        if index >= len(self.output):
            return False
        if directive.kind == "EMPTY":
            return not self.output[index]
        return occurs(parts_of(directive), self.output[index], self.mismatch.variables)

    def is_taken(self, index: int) -> bool:
        """Whether the line is the last that was matched, or a later directive matches it as it is."""
        if index < self.mismatch.after and self.directive.kind != "SAME":
            return True
        group = self.earlier if self.directive.kind == "DAG" else ()
        others = [*(each for each in group if each.kind == "DAG"), *self.later]
        return any(each.kind != "SAME" and self.fits(each, index) for each in others)

    def refit(self, directive: Directive, target: int, limit: float) -> Refit | None:
        def escape(text: str, following: str) -> str:
            return text if directive.literal else self.escape(text, following)

        whole, strict = (self.checker.has_option(name) for name in ("match-full-lines", "strict-whitespace"))
        line = self.output[target] if strict or not whole else self.output[target].strip()
        parts = parts_of(directive)
        found = refit(parts, line, self.mismatch.variables, escape, whole=whole, strict=strict, limit=limit)
        return None if found and directive.literal and "{{" in found.pattern and "{{" not in line else found

    def escape(self, text: str, following: str = "") -> str:
        return render(without_folders(text, self._folders), wildcard, self.checker.prefixes, following)

    def lead(self, directive: Directive | None = None) -> str:
        """Return what stands before the directive on its line."""
        directive = directive or self.directive
        line = self.text.split(b"\n")[directive.line - 1]
        return decode(line[: directive.column - 1]).removeprefix("\ufeff")

    def edited(self, candidate: Candidate) -> bytes:
        document = Document(self.text)
        index, is_exact = self.directive.line - 1, self.checker.is_exact
        line, lead = document.lines[index], self.lead()
        old = decode(self.directive.pattern)
        colon = line.index(":", len(lead)) + 1
        start = line.index(old, colon)
        pattern = candidate.pattern if is_exact else candidate.pattern.strip(" \t")
        document.replace(index, line[:start] + pattern + line[start + len(old) :])
        gap = "" if is_exact else line[colon:start] or " "
        lead += self.directive.prefix
        for new in candidate.new_lines:
            text = self.escape(new if is_exact else new.strip())
            document.insert(index, [f"{lead}-NEXT:{gap}{text}" if new else f"{lead}-EMPTY:"])
        return document.to_bytes()

    def progress(self, candidate: Candidate) -> float | None:
        """Return the line of the next directive that fails with the edit, or None if the edited one still does."""
        edited = range(self.directive.line, self.directive.line + len(candidate.new_lines) + 1)
        failing = [found.line for found in self.checker.mismatches(self.edited(candidate)) if not found.excluded]
        if any(line in edited or not line for line in failing):
            return None
        return min((line - len(candidate.new_lines) for line in failing if line > edited[-1]), default=float("inf"))

    def removed(self) -> bytes:
        """Return the file without the directive and those that went on in its line."""
        document = Document(self.text)
        gone, later = [self.directive], list(self.later)
        while later and later[0].kind == "SAME" and self.directive.kind != "SAME":
            gone.append(later.pop(0))
        for directive in gone:
            code = re.sub(r"\s*(?://+|[;#]+)\s*$", "", self.lead(directive))
            document.replace(directive.line - 1, code if re.search(r"\w", code) else None)
        if later and later[0].kind == "NEXT" and self.directive.kind not in ("NEXT", "SAME", "EMPTY"):
            heir = later[0]
            line = document.lines[heir.line - 1]
            document.replace(heir.line - 1, line.replace(f"{heir.prefix}-NEXT", heir.prefix, 1))
        return document.to_bytes()
