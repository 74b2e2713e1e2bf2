"""Reads what Clang's and DXC's `-verify`, and MLIR's `-verify-diagnostics`, say when they are not satisfied."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pytest_dxil.features.update.draft import decode
from pytest_dxil.transcript import Step

SEVERITIES = "error|warning|note|remark"

_CLANG_OPTION = re.compile(r"[-/]verify(?:=(.+))?")
_MLIR_OPTION = re.compile(r"--?verify-diagnostics(?:=.*)?")
IGNORING = re.compile(r"(?:-Xclang\s+)?-verify-ignore-unexpected(?:=([\w,]+))?|(?<=-verify-diagnostics)=only-expected")
"""What tells a tool to say nothing of unexpected diagnostics."""
_CLANG_LIST = re.compile(
    rf"error: .*'(?:[\w-]+-)?(?P<severity>{SEVERITIES})' \w+ (?P<which>expected but not seen|seen but not expected)"
)
_CLANG_ENTRY = re.compile(
    r"  (?:\(frontend\)|(?:File (?P<file>.*?) )?Line (?P<line>\d+|\*))"
    r"(?: \(directive at (?P<home>.*?):(?P<home_line>\d+)\))?(?: '[\w-]+')?: ?(?P<text>.*)"
)
_MLIR_ENTRY = re.compile(
    r"(?:within split at (?P<split>.*?):(?P<start>\d+) offset )?(?P<file>.*?):(?P<line>\d+)(?::\d+)?: error: (?:"
    rf"unexpected (?P<seen>{SEVERITIES}): (?P<message>.*)"
    rf'|expected (?P<missing>{SEVERITIES}) "(?P<text>.*)" was not produced)'
)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A diagnostic that came with no directive, or a directive whose diagnostic did not come."""

    severity: str
    text: str
    file: str
    """Of the diagnostic. Empty for any, or for none."""
    line: int | None
    home: str = ""
    """The file of the directive. Empty if there is no directive."""
    home_line: int = 0


@dataclass(frozen=True, slots=True)
class Report:
    is_mlir: bool
    prefixes: tuple[str, ...]
    missing: list[Diagnostic]
    """A directive is here once for each diagnostic that it lacks."""
    unexpected: list[Diagnostic]
    file: str = ""
    """Whose directives these are, in a report for one file."""
    ignored: str = ""
    """The severities of which the tool was told to ignore unexpected diagnostics."""

    def ignores(self, seen: Diagnostic) -> bool:
        return seen.severity in self.ignored

    def lines(self) -> list[tuple[int, str]]:
        """Return what the tool said, each with the line that it is about."""
        missing = [(each.home_line, f"expected {each.severity} not seen: {each.text}") for each in self.missing]
        return missing + [(each.line or 0, f"{each.severity}: {each.text}") for each in self.unexpected]

    def by_file(self) -> dict[str, Report]:
        """Split the report. A diagnostic in a header belongs to the file whose directive points there."""
        parts: dict[str, Report] = defaultdict(lambda: replace(self, missing=[], unexpected=[]))
        by_line: dict[int | None, list[Diagnostic]] = defaultdict(list)
        for entry in self.missing:
            by_line[entry.line].append(entry)
            parts[entry.home].missing.append(entry)
        for entry in self.unexpected:
            owners = (each.home for each in (*by_line[entry.line], *by_line[None]) if is_at(each, entry))
            if (owner := next(owners, None)) or not self.ignores(entry):
                parts[owner or entry.file or self.file].unexpected.append(entry)
        return {path: replace(part, file=path) for path, part in parts.items()}


def is_at(expected: Diagnostic, seen: Diagnostic) -> bool:
    is_there = expected.file in ("", seen.file) and expected.line in (None, seen.line)
    return is_there and expected.severity == seen.severity


def read_report(step: Step) -> Report | None:
    """Return None for a command that does not verify, or that failed for another reason."""
    lines = decode(step.stderr + b"\n" + step.stdout).splitlines()
    inputs = [step.stdin_path] if step.stdin_path else [each for each in step.named_files() if os.path.isfile(each)]

    def path_of(name: str | None) -> str:
        if name in ("<stdin>", "-", "", None):
            return min(inputs, default="")
        return "" if name == "*" else os.path.normpath(os.path.join(step.cwd, name or ""))

    options = [found for word in step.argv if (found := _CLANG_OPTION.fullmatch(word))]
    if is_mlir := any(map(_MLIR_OPTION.fullmatch, step.argv)):
        entries = list(_mlir_entries(lines, path_of))
    else:
        entries = list(_clang_entries(lines, path_of)) if options else []
    prefixes = tuple(prefix for found in options for prefix in (found[1] or "expected").split(",")) or ("expected",)
    missing, unexpected = ([each for each in entries if bool(each.home) == wanted] for wanted in (True, False))
    ignored = ",".join(found[1] or SEVERITIES for found in IGNORING.finditer(" ".join(step.argv)))
    return Report(is_mlir, prefixes, missing, unexpected, path_of(None), ignored) if entries else None


def _clang_entries(lines: list[str], path_of: Callable[[str | None], str]) -> Iterator[Diagnostic]:
    heading = None
    for line in lines:
        heading = _CLANG_LIST.search(line) or heading
        if heading and (found := _CLANG_ENTRY.fullmatch(line)):
            number = int(found["line"]) or None if (found["line"] or "").isdigit() else None
            has_a_place = found["line"] not in (None, "0")  # DXC's `@?` is for a diagnostic that has none.
            entry = Diagnostic(
                heading["severity"], found["text"], path_of(found["file"]) if has_a_place else "", number
            )
            if heading["which"].startswith("expected"):
                home = path_of(found["home"] or found["file"])
                entry = replace(entry, home=home, home_line=int(found["home_line"] or number or 0))
            yield entry


def _mlir_entries(lines: list[str], path_of: Callable[[str | None], str]) -> Iterator[Diagnostic]:
    """Yield MLIR's complaints. It tells only where a directive stands, so the line that it points at is left open."""
    for found in filter(None, map(_MLIR_ENTRY.fullmatch, lines)):
        path, line = path_of(found["split"] or found["file"]), int(found["line"]) + int(found["start"] or 1) - 1
        if found["seen"]:
            yield Diagnostic(found["seen"], found["message"], path, line)
        else:
            yield Diagnostic(found["missing"], found["text"], path, None, path, line)
