"""Mends `expected-error {{...}}` and its kin. Rewording one is safe; adding or removing one is a judgement."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.diagnostics.verify_reports import SEVERITIES, Entry, Report, is_at
from pytest_dxil.features.update.diagnostics.wording import Quotation, requoted
from pytest_dxil.features.update.document import Document
from pytest_dxil.features.update.edit import Doubt, Edit
from pytest_dxil.features.update.handwritten.refit import refit
from pytest_dxil.features.update.pattern import Part, occurs, sample

Written = tuple[int, str]
"""The line and the text of a directive that an earlier RUN line has had reworded."""

_HEAD = re.compile(
    rf"(?<![\w-])(?P<prefix>\w[\w-]*?)-(?P<severity>{SEVERITIES})(?P<regex>-re)?"
    r"\s*(?:@(?P<place>[^\s{]+))?\s*(?P<count>\d+(?:\+|-\d+)?|\+)?\s*(?P<open>\{\{+)"
)
_BY_NUMBER = re.compile(rf"-(?:{SEVERITIES})(?:-re)?\s*@(?:[^\s{{]*:)?([-+]?)(\d+)")
_LEFT_OVER = re.compile(r"\s*(?://+|/\*\s*\*/)\s*$")


@dataclass(frozen=True, slots=True)
class _Directive:
    index: int
    head: re.Match[str]
    text: str
    end: int

    @property
    def parts(self) -> list[Part]:
        if not self.head["regex"]:
            return [Part("text", self.text.strip())]
        pieces = re.split(r"\{\{(.*?\}*)\}\}", self.text.strip())
        parts = (
            Part("regex", "{{" + each + "}}", regex=each) if at % 2 else Part("text", each)
            for at, each in enumerate(pieces)
        )
        return [part for part in parts if part.source]


def mend(text: bytes, report: Report, folders: Sequence[str], written: set[Written]) -> Edit:
    """`report` is for this file. `written` is added to."""
    return _Mending(text, report, folders, written).result()


class _Mending:
    def __init__(self, text: bytes, report: Report, folders: Sequence[str], written: set[Written]) -> None:
        self._document = Document(text)
        self._lines = self._document.lines
        self._report = report
        self._folders = folders
        self._written = written
        self._unexpected = list(report.unexpected)
        self._cuts: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._doubts: list[Doubt] = []

    def result(self) -> Edit:
        lacking = self._lacking()
        pairs = [
            (self._quotation(directive, seen.text), directive, seen)
            for directive, (expected, _) in lacking.items()
            for seen in dict.fromkeys(self._unexpected)
            if is_at(expected, seen)
        ]
        for quotation, directive, seen in sorted(pairs, key=lambda pair: -pair[0].likeness):
            if directive in lacking and seen in self._unexpected and quotation.text:
                expected, count = lacking[directive]
                if count >= _least_of(directive) and (quotation.is_rewording or expected.line):
                    del lacking[directive]
                    self._reword(directive, expected, quotation, seen)
        for directive, (_, count) in lacking.items():
            self._remove(directive, count)
        for seen, count in Counter(self._unexpected).items():
            self._add(seen, count)
        self._apply()
        return Edit(self._document.to_bytes(), self._doubts)

    def _directives_on(self, index: int) -> list[_Directive]:
        line = self._lines[index] if 0 <= index < len(self._lines) else ""
        found = []
        for head in _HEAD.finditer(line):
            size = 2 if self._report.is_mlir or head["regex"] else len(head["open"])
            start, depth = head.start("open") + size, 1
            # MLIR reads up to the last braces of the line, and Clang up to those that match.
            for brace in re.finditer(rf"\{{{{{size}}}|\}}{{{size}}}", line[start:]):
                depth += 1 if brace[0][0] == "{" else -1
                if not depth or self._report.is_mlir:
                    end = line.rfind("}}") if self._report.is_mlir else start + brace.start()
                    found += [_Directive(index, head, line[start:end], end + size)] if end >= start else []
                    break
        return [each for each in found if each.head["prefix"] in self._report.prefixes]

    def _directives_from(self, index: int) -> list[_Directive]:
        """Clang reports the first line of a comment that goes on after a backslash."""
        found = self._directives_on(index)
        while not self._report.is_mlir and 0 <= index < len(self._lines) and self._lines[index].endswith("\\"):
            index += 1
            found += self._directives_on(index)
        return found

    def _lacking(self) -> dict[_Directive, tuple[Entry, int]]:
        """Return each directive that the report means, with how many diagnostics it lacks."""
        lacking = {}
        for entry, count in Counter(self._report.missing).items():
            written = [
                each for each in self._directives_from(entry.home_line - 1) if each.head["severity"] == entry.severity
            ]
            twins = [each for each in written if each.text.partition("\\n")[0].strip() == entry.text.strip()]
            if not twins:
                raise InputError(
                    f"the directive for `{entry.text}` is not on one line: edit it by hand", line=entry.home_line
                )
            if (entry.home_line, twins[0].text.strip()) in self._written:
                raise InputError(
                    "RUN lines that share this directive now differ: give each a prefix", line=entry.home_line
                )
            for directive in reversed(twins):
                if count > 0:
                    expected = replace(entry, line=self._mlir_target(directive)) if self._report.is_mlir else entry
                    lacking[directive] = expected, min(count, _least_of(directive))
                    count -= _least_of(directive)
        return lacking

    def _mlir_target(self, directive: _Directive) -> int | None:
        place, index = directive.head["place"] or "+0", directive.index
        if place in ("above", "below"):
            while self._directives_on(index):
                index += 1 if place == "below" else -1
            return index + 1
        return index + 1 + int(place) if re.fullmatch(r"[-+]\d+", place) else None

    def _quotation(self, directive: _Directive, message: str) -> Quotation:
        message = _quotable(message)
        quotation = requoted(sample(directive.parts), message, self._folders)
        if not directive.head["regex"]:
            return quotation
        fit = refit(directive.parts, message, {}, lambda text, _: text, whole=False, strict=True, limit=math.inf)
        return quotation._replace(text=fit.pattern) if fit else quotation._replace(is_rewording=False)

    def _reword(self, directive: _Directive, expected: Entry, quotation: Quotation, seen: Entry) -> None:
        head, old = directive.head, directive.text
        start = (head.start("open") + directive.end - len(old)) // 2  # There are as many braces on each side.
        new = old.replace(old.strip(), quotation.text, 1) if old.strip() else quotation.text
        self._cuts[directive.index].append((start, start + len(old), new))
        if head["regex"] and "{{" not in new:
            self._cuts[directive.index].append((*head.span("regex"), ""))
        self._written.add((directive.index + 1, quotation.text))
        parts = replace(directive, text=new).parts
        taken = [
            seen,
            *(each for each in self._unexpected if each != seen and is_at(expected, each) and occurs(parts, each.text)),
        ]
        left = math.inf if head["count"] and not head["count"].isdigit() else _least_of(directive)
        for entry in taken:
            while left and entry in self._unexpected:
                self._unexpected.remove(entry)
                left -= 1
        if not quotation.is_rewording:
            why = f"the {seen.severity} `{old.strip()}` is gone, and `{seen.text}` is in its place"
            self._doubts.append(Doubt(why, directive.index + 1))

    def _remove(self, directive: _Directive, count: int) -> None:
        head, left = directive.head, _least_of(directive) - count
        if left > 0:
            self._cuts[directive.index].append((*head.span("count"), re.sub(r"\d+", str(left), head["count"], count=1)))
        else:
            start = len(self._lines[directive.index][: head.start()].rstrip())
            self._cuts[directive.index].append((start, directive.end, ""))
        self._doubts.append(Doubt(f"the {head['severity']} `{directive.text.strip()}` is gone", directive.index + 1))

    def _add(self, seen: Entry, count: int) -> None:
        what = f"a new {seen.severity}: `{seen.text}`"
        if seen.file != self._report.file or not seen.line or seen.line > len(self._lines):
            raise InputError(f"there is {what}, which is on no line of this file")
        index = seen.line - 1
        line, prefix = self._lines[index], self._report.prefixes[-1]
        text = requoted("", _quotable(seen.text), self._folders).text
        if self._report.is_mlir:  # It reads one directive on a line.
            indent = line[: len(line) - len(line.lstrip())]
            if self._is_counted_across(index - 0.5):
                self._cuts[index].append((len(line), len(line), f" // {prefix}-{seen.severity} {{{{{text}}}}}"))
            else:
                self._document.insert(index, [f"{indent}// {prefix}-{seen.severity} @below {{{{{text}}}}}"])
        else:
            directive = f"{prefix}-{seen.severity} {f'{count} ' * (count > 1)}{{{{{text}}}}}"
            end = len(line.removesuffix("\\").rstrip())
            self._cuts[index].append((end, end, f" /* {directive} */" if line.endswith("\\") else f" // {directive}"))
        self._doubts.append(Doubt(f"there is {what}", seen.line))
        for at, other in enumerate(self._lines):
            found = re.search(r"\s*([\w-]+)-no-diagnostics\b", other)
            if found and found[1] in self._report.prefixes and (*found.span(), "") not in self._cuts[at]:
                self._cuts[at].append((*found.span(), ""))

    def _is_counted_across(self, index: float) -> bool:
        """Whether a directive would point at another line if there were one more or less here."""
        for at, line in enumerate(self._lines):
            for sign, number in _BY_NUMBER.findall(line):
                start, end = (at, at + int(sign + number)) if sign else (-1, int(number) - 1)
                if at != index and min(start, end) <= index <= max(start, end):
                    return True
        return False

    def _apply(self) -> None:
        edited = {}
        for index, cuts in self._cuts.items():
            line = self._lines[index]
            for start, end, new in sorted(cuts, key=lambda cut: cut[:2])[::-1]:
                line = line[:start] + new + line[end:]
            edited[index] = _LEFT_OVER.sub("", line) if len(line) < len(self._lines[index]) else line
        after = (edited.get(index, line) for index, line in enumerate(self._lines))
        heads = (head for line in after for head in _HEAD.finditer(line))
        is_bare = not self._report.is_mlir and not any(head["prefix"] in self._report.prefixes for head in heads)
        if is_bare:
            edited[min(edited)] = f"{edited[min(edited)]} // {self._report.prefixes[-1]}-no-diagnostics".lstrip()
        for index, line in edited.items():
            self._document.replace(index, line if line.strip() else "//" if self._is_counted_across(index) else None)


def _least_of(directive: _Directive) -> int:
    number = re.match(r"\d+", directive.head["count"] or "")
    return max(int(number[0]), 1) if number else 1


def _quotable(message: str) -> str:
    """Return the longest stretch that would end neither the directive nor its comment."""
    return max(re.split(r"\{\{+|\}\}+|\*/|\\n", message), key=len).strip().lstrip("{").rstrip("}\\").strip()
