"""Mends `expected-error {{...}}` and its kin. Only comments change."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.draft import Document
from pytest_dxil.features.update.handwritten.refit import refit, widened
from pytest_dxil.features.update.handwritten.verify_reports import SEVERITIES, Diagnostic, Report, is_at
from pytest_dxil.features.update.pattern import Part, occurs

Written = tuple[int, str]
"""The line and the text of a directive that an earlier RUN line has had reworded."""

_HEAD = re.compile(
    rf"(?<![\w-])(?P<prefix>\w[\w-]*?)-(?P<severity>{SEVERITIES})(?P<regex>-re)?"
    r"\s*(?:@(?P<place>[^\s{]+))?\s*(?P<count>\d+(?:\+|-\d+)?|\+)?\s*(?P<open>\{\{+)"
)
_BY_NUMBER = re.compile(rf"-(?:{SEVERITIES})(?:-re)?\s*@(?:[^\s{{]*:)?([-+]?)(\d+)")
_ENOUGH_KEPT = 1 / 3
"""Of its words, for a directive that names no line to be taken for the same diagnostic."""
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


def mend(text: bytes, report: Report, folders: Sequence[str], written: set[Written]) -> bytes:
    """Return the file that `report` is for, with its directives mended. Reworded ones are added to `written`."""
    return _Editor(text, report, folders, written).result()


class _Editor:
    def __init__(self, text: bytes, report: Report, folders: Sequence[str], written: set[Written]) -> None:
        self._document = Document(text)
        self._lines = self._document.lines
        self._report = report
        self._folders = folders
        self._written = written
        self._unexpected = Counter(report.unexpected)
        self._by_line: dict[int | None, list[Diagnostic]] = defaultdict(list)
        for seen in self._unexpected:
            self._by_line[seen.line].append(seen)
        self._cuts: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._added: dict[int, list[str]] = defaultdict(list)

    def result(self) -> bytes:
        lacking = self._lacking()
        pairs = [
            (*self._quotation(directive, expected, seen), directive, seen)
            for directive, (expected, _) in lacking.items()
            for seen in self._seen_at(expected)
        ]
        for share, text, directive, seen in sorted(pairs, key=lambda pair: -pair[0]):
            if directive in lacking and self._unexpected[seen] and text:
                expected, count = lacking[directive]
                if count >= _least_of(directive) and (share >= _ENOUGH_KEPT or expected.line):
                    del lacking[directive]
                    self._reword(directive, expected, text, seen)
        for directive, (_, count) in lacking.items():
            self._remove(directive, count)
        for seen, count in self._unexpected.items():
            if count and not self._report.ignores(seen):
                self._add(seen, count)
        self._apply()
        return self._document.to_bytes()

    def _seen_at(self, expected: Diagnostic) -> list[Diagnostic]:
        candidates = self._by_line[expected.line] if expected.line else self._unexpected
        return [seen for seen in candidates if is_at(expected, seen)]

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
        """Return those of a comment that may go on after a backslash, of which Clang reports the first line."""
        found = self._directives_on(index)
        while not self._report.is_mlir and 0 <= index < len(self._lines) and self._lines[index].endswith("\\"):
            index += 1
            found += self._directives_on(index)
        return found

    def _lacking(self) -> dict[_Directive, tuple[Diagnostic, int]]:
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

    def _quotation(self, directive: _Directive, expected: Diagnostic, seen: Diagnostic) -> tuple[float, str]:
        """Return the share of the directive's words that the message has, and the text that quotes as much of it."""
        message = _quotable(seen.text, self._folders)
        if directive.head["count"]:  # It stands for several, so it can quote only what they have in common.
            columns = zip(message.split(" "), *(each.text.split(" ") for each in self._seen_at(expected)), strict=False)
            common = itertools.takewhile(lambda words: len(set(words)) == 1, columns)
            message = " ".join(words[0] for words in common) or message
        if not (fit := refit(directive.parts, message, {}, strict=True)) or not fit.share_kept:
            return 0, message
        moves = widened(fit, message_at=0).moves
        text = "".join(move.source if move.kept else move.new for move in moves).strip()
        return fit.share_kept, message if text in directive.text else text

    def _reword(self, directive: _Directive, expected: Diagnostic, text: str, seen: Diagnostic) -> None:
        head, old = directive.head, directive.text
        start = (head.start("open") + directive.end - len(old)) // 2  # There are as many braces on each side.
        new = old.replace(old.strip(), text, 1) if old.strip() else text
        opening = head.string[head.end("severity") : start]
        opening = opening if "{{" in new else opening.removeprefix("-re")
        self._cuts[directive.index].append((head.end("severity"), start + len(old), opening + new))
        self._written.add((directive.index + 1, text))
        parts = replace(directive, text=new).parts
        left = math.inf if head["count"] and not head["count"].isdigit() else _least_of(directive)
        for entry in (seen, *(each for each in self._seen_at(expected) if occurs(parts, each.text))):
            taken = int(min(left, self._unexpected[entry]))
            self._unexpected[entry] -= taken
            left -= taken

    def _remove(self, directive: _Directive, count: int) -> None:
        head, left = directive.head, _least_of(directive) - count
        if left > 0:
            self._cuts[directive.index].append((*head.span("count"), re.sub(r"\d+", str(left), head["count"], count=1)))
        else:
            self._cuts[directive.index].append((head.start(), directive.end, ""))

    def _add(self, seen: Diagnostic, count: int) -> None:
        if seen.file != self._report.file or not seen.line or seen.line > len(self._lines):
            raise InputError(f"there is a new {seen.severity}, `{seen.text}`, which is on no line of this file")
        index, name = seen.line - 1, f"{self._report.prefixes[-1]}-{seen.severity}"
        quoted = "{{" + _quotable(seen.text, self._folders) + "}}"
        if self._report.is_mlir and not self._is_counted_across(index - 0.5):  # It reads one directive on a line.
            indent = re.split(r"\S", self._lines[index])[0]
            self._document.insert(index, [f"{indent}// {name} @below {quoted}"] * count)
        else:
            self._added[index].append(f"{name} {count} {quoted}" if count > 1 else f"{name} {quoted}")

    @functools.cached_property
    def _counted(self) -> list[tuple[int, int, int]]:
        """Each directive that names its line by a number: its own index, and the first and last that it counts."""
        found = []
        for at, line in enumerate(self._lines):
            for sign, number in _BY_NUMBER.findall(line):
                ends = (at, at + int(sign + number)) if sign else (-1, int(number) - 1)
                found.append((at, min(ends), max(ends)))
        return found

    def _is_counted_across(self, index: float) -> bool:
        """Whether a directive would point at another line if there were one more or less here."""
        return any(at != index and first <= index <= last for at, first, last in self._counted)

    def _apply(self) -> None:
        prefixes = self._report.prefixes
        for at, line in enumerate(self._lines if self._added else ()):
            if (found := re.search(r"([\w-]+)-no-diagnostics\b", line)) and found[1] in prefixes:
                self._cuts[at].append((*found.span(), ""))
        edited = {at: _edited(self._lines[at], self._cuts[at], self._added[at]) for at in {*self._cuts, *self._added}}
        heads = (head for at, line in enumerate(self._lines) for head in _HEAD.finditer(edited.get(at, line)))
        if edited and not self._report.is_mlir and not any(head["prefix"] in prefixes for head in heads):
            at = min(edited)
            edited[at] = _edited(self._lines[at], self._cuts[at], [f"{prefixes[-1]}-no-diagnostics"])
        for at, line in edited.items():
            filler = re.split(r"\S", self._lines[at])[0] + "//" if self._is_counted_across(at) else None
            self._document.replace(at, line if line.strip() else filler)


def _edited(line: str, cuts: Sequence[tuple[int, int, str]], added: Sequence[str]) -> str:
    """Return the line, with new directives in the place of one that goes, and without a comment left empty."""
    directives = " ".join(added)
    for start, end, new in sorted(cuts, reverse=True):
        if not new:
            new, directives = directives, ""
            start = start if new else len(line[:start].rstrip())
        line = _LEFT_OVER.sub("", line[:start] + new + line[end:])
    if directives and line.endswith("\\"):
        return f"{line[:-1].rstrip()} /* {directives} */ \\"
    return f"{line.rstrip()} // {directives}" if directives else line


def _least_of(directive: _Directive) -> int:
    number = re.match(r"\d+", directive.head["count"] or "")
    return max(int(number[0]), 1) if number else 1


def _quotable(message: str, folders: Sequence[str]) -> str:
    """Return the longest stretch that names no folder of this machine, and ends neither directive nor comment."""
    breaks = [r"\{\{+|\}\}+|\*/|\\n", *(rf"\S*{re.escape(folder)}\S*" for folder in folders if folder in message)]
    return max(re.split("|".join(breaks), message), key=len).strip().lstrip("{").rstrip("}\\").strip()
