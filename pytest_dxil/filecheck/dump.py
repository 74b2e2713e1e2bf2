"""The long texts that only some runs print: the annotated input of `--dump-input`, its legend, and the help."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.pattern import Pattern
from pytest_dxil.filecheck.reporter import Event, Result
from pytest_dxil.filecheck.source import BLACK, BOLD, CYAN, GREEN, MAGENTA, RED, RESET, Source, color_code

UNMATCHED = b"\x1b[0;1;46m"
_STYLES: dict[Result, tuple[bytes, int, bytes]] = {
    "found": (b"^", GREEN, b""),
    "forbidden": (b"!", RED, b"error: no match expected"),
    "misplaced": (b"!", RED, b"error: match on wrong line"),
    "discarded": (b"!", CYAN, b"discard: overlaps earlier match"),
    "absent": (b"X", GREEN, b""),
    "missing": (b"X", RED, b"error: no match found"),
    "invalid": (b"X", RED, b"error: match failed for invalid pattern"),
    "fuzzy": (b"?", MAGENTA, b"possible intended match"),
}
_DEFAULT_CONTEXT = 5
_ELLIPSIS_LINES = 3

_USAGE = """\
USAGE: {program} [options] <check-file>

Matches the directives of <check-file> against standard input. Exits with 0 if they
all hold, 1 if one does not, and 2 if the check file or the input cannot be used.

  --input-file=FILE               read FILE in place of standard input
  --check-prefix=NAME             a prefix of directives (default: CHECK)
  --check-prefixes=NAME,...       several of them
  --comment-prefixes=NAME,...     prefixes that hide the rest of a line (default: COM,RUN)
  --allow-unused-prefixes         accept a prefix that no directive has
  --allow-empty                   accept an empty input
  --allow-deprecated-dag-overlap  let the matches of a DAG group overlap
  --enable-var-scope              forget variables without a $ at each label
  --ignore-case                   take capitals and small letters as equal
  --implicit-check-not=PATTERN    forbid PATTERN between all matches
  --match-full-lines              make each positive pattern cover its line
  --strict-whitespace             tell spaces from tabs, and count them
  -DNAME=VALUE, -D#NAME=NUMBER    define a variable
  --dump-input=WHEN               show the annotated input: always, fail (default), never, or help
  --dump-input-filter=LINES       which lines: all, annotation-full, annotation or error
  --dump-input-context=N          and how many around each (default: 5)
  -v, -vv                         report good matches too; and all other results
  --color                         use colours
  --help, --version

FILECHECK_OPTS holds options that go before those of the command line.
"""
_LEGEND = b"""\
The following description was requested by -dump-input=help to
explain the input dump printed by FileCheck.

Each input line has its number, and one more space that stands for its newline.
Under it, each result has a label and a marker.

  - check:7    the result of the directive on line 7 of the check file
  - check:7'1  the second of several results of that directive
  - not:imp1   the result of the first -implicit-check-not
  - ^~~        a good match (with -v)
  - !~~        a match that is forbidden, on the wrong line, or discarded (with -vv)
  - X~~        a range with no match: an error, except for a NOT (with -vv)
  - ?          the text that is most like a pattern that failed
  - ...        lines that -dump-input-filter and -dump-input-context leave out
  - colors %b
"""


@dataclass(frozen=True, slots=True)
class _Annotation:
    order: int
    event: Event
    label: bytes
    first_line: int
    first_column: int
    last_line: int
    end_column: int

    def columns(self, line: int) -> tuple[int, int]:
        return (
            self.first_column if line == self.first_line else 1,
            self.end_column if line == self.last_line else sys.maxsize,
        )


def draw(events: Sequence[Event], source: Source, implicit: Sequence[Pattern], options: Options) -> Iterator[bytes]:
    lines = source.text.split(b"\n")
    annotations = list(_annotate(events, source, implicit))
    count = len(lines) - (not lines[-1])
    width = max([len(str(count)), *(len(each.label) for each in annotations)]) + 3
    count = max([count, *(each.last_line for each in annotations)])
    painter = _Painter(lines, annotations, width, options)
    yield b"Input was:\n<<<<<<\n" + (BOLD + RESET if options.color else b"")
    done = 0
    for first, last in [*_shown_ranges(annotations, count, options), (count + 1, count)]:
        gap = range(done + 1, first)
        elided = b"".join(map(painter.line, gap)) if len(gap) <= _ELLIPSIS_LINES else None
        if elided is None or elided.count(b"\n") > _ELLIPSIS_LINES:
            elided = (painter.paint(BLACK, b".".rjust(width)) + b"\n") * _ELLIPSIS_LINES
        yield elided
        yield from map(painter.line, range(max(first, done + 1), min(last, count) + 1))
        done = max(done, last)
    yield b">>>>>>\n"


def _annotate(events: Sequence[Event], source: Source, implicit: Sequence[Pattern]) -> Iterator[_Annotation]:
    totals = Counter((event.pattern.source, event.pattern.start) for event in events)
    seen: Counter[tuple[Source, int]] = Counter()
    for order, event in enumerate(events):
        pattern, (start, end) = event.pattern, event.span
        kind = "check" if pattern.kind in ("PLAIN", "COUNT") and pattern.count == 1 else pattern.kind.lower()
        number = f"imp{implicit.index(pattern) + 1}" if pattern in implicit else pattern.source.line_of(pattern.start)
        place = pattern.source, pattern.start
        label = f"{kind}:{number}" + (f"'{seen[place]}" if totals[place] > 1 else "")
        seen[place] += 1
        first_line, first_column = source.line_of(start), source.column_of(start)
        last_line, end_column = source.line_of(end), source.column_of(end)
        if first_line == last_line:
            end_column = max(end_column, first_column + 1)
        elif end_column == 1:
            last_line, end_column = last_line - 1, sys.maxsize
        yield _Annotation(order, event, label.encode(), first_line, first_column, last_line, end_column)


def _shown_ranges(annotations: list[_Annotation], count: int, options: Options) -> list[tuple[int, int]]:
    chosen = options.dump_input_filter or ("all" if options.dump_input == "always" else "error")
    if chosen == "all":
        return [(1, count)]
    context = _DEFAULT_CONTEXT if options.dump_input_context is None else options.dump_input_context
    return sorted(
        (each.first_line - context, (each.last_line if chosen == "annotation-full" else each.first_line) + context)
        for each in annotations
        if chosen != "error" or _STYLES[each.event.result][1] in (RED, MAGENTA)
    )


class _Painter:
    """Draws lines, in rising order, with the annotations under them."""

    def __init__(self, lines: list[bytes], annotations: list[_Annotation], width: int, options: Options) -> None:
        self._lines = lines
        self._waiting = sorted(annotations, key=lambda each: -each.first_line)
        self._active: list[_Annotation] = []
        self._width = width
        self._options = options

    def paint(self, color: int, text: bytes) -> bytes:
        return color_code(color) + text + RESET if self._options.color else text

    def line(self, number: int) -> bytes:
        while self._waiting and self._waiting[-1].first_line <= number:
            self._active.append(self._waiting.pop())
        self._active = sorted((each for each in self._active if each.last_line >= number), key=lambda each: each.order)
        text = self._lines[number - 1] + (b" " if number < len(self._lines) else b"")  # It stands for the newline.
        heading = self.paint(BLACK, b"%*d: " % (self._width, number))
        shown = BOLD + self._highlight(text, number) + RESET if self._options.color else text
        return heading + shown + b"\n" + b"".join(self._marker(each, number, len(text)) for each in self._active)

    def _highlight(self, text: bytes, number: int) -> bytes:
        if not self._options.verbose:
            return text
        matched = [range(*each.columns(number)) for each in self._active if each.event.result == "found"]
        shown, was_matched = bytearray(UNMATCHED), False
        for column, byte in enumerate(text, 1):
            is_matched = any(column in columns for columns in matched)
            if is_matched != was_matched:
                shown += RESET if is_matched else UNMATCHED
            shown.append(byte)
            was_matched = is_matched
        return bytes(shown)

    def _marker(self, annotation: _Annotation, number: int, length: int) -> bytes:
        event = annotation.event
        lead, color, note = _STYLES[event.result]
        if number > annotation.first_line:
            lead, note = b"~", b""
        elif event.note:
            lead, note = b" " if event.span[0] == event.span[1] else lead, event.note
        start, end = annotation.columns(number)
        marks = (b" " * (start - 1) + lead).ljust(min(end - 1, length), b"~")
        if note:
            marks = marks.ljust(length) + b" " + note
        return self.paint(color, annotation.label.ljust(self._width) + b"  " + marks + b"\n")


def answer(options: Options, program: str) -> bytes:
    if options.question == "version":
        return b"pytest-dxil's port of FileCheck, as in LLVM version %b\n" % (b"3.7" if options.old else b"22.1")
    if options.question:
        return os.fsencode(_USAGE.format(program=os.path.basename(program)))
    meanings = {
        b"success": color_code(GREEN),
        b"error": color_code(RED),
        b"fuzzy match": color_code(MAGENTA),
        b"discarded match": color_code(CYAN),
        b"unmatched input": UNMATCHED,
    }
    return _LEGEND % b", ".join(code + text + RESET if options.color else text for text, code in meanings.items())
