"""Which edits wait for a person, and the question that each one asks.

No edit is judged to be harmless, since a bug looks like a change that was meant. What counts is who wrote the lines:

- Every hunk of what a person wrote is a question.
- What a program wrote follows the output, unless an error or a warning comes or goes, or checks are lost.
"""

from __future__ import annotations

import bisect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.features.update.comparisons import Checker, Comparison
from pytest_dxil.features.update.draft import Draft, decode
from pytest_dxil.features.update.edits import Edit, Hunk, changed_words, hunks_between, pair_by_likeness
from pytest_dxil.features.update.never_allowed import counted_lines
from pytest_dxil.report.text import printable

_CONTEXT = 3
_LONGEST_LINE = 1000
_MOST_CHANGES = 3
_ENOUGH_ALIKE = 60
_DIAGNOSTIC = re.compile(
    r"(?<![\w%@$./<\[}-])(?<!\b0 )(?<!\bno )(?:error|warning)s?(?![\w./(>-]|:\s*(?:$|[;#]))"
    r"|Validation failed|\w-(?:error|warning)(?:-re)?\b[^{]*\{\{",
    re.IGNORECASE,
)
_LEAD = re.compile(r"^\W*(?:[A-Z][\w-]*(?:\{LITERAL\})?:)?\s*")
_VARIABLE = re.compile(r"\[\[\$?\w+(?::.*?)?\]\](?!\])")


def edits_of(draft: Draft, comparisons: Sequence[Comparison], name_of: Callable[[str], str]) -> Iterator[Edit]:
    """Cut a draft into edits. `comparisons` are those of the last run, whose output the questions show."""
    for path, new in draft.changes.items():
        old, by_hand = draft.originals[path] or b"", draft.by_hand[path]
        outputs = _Outputs(draft, path, comparisons) if by_hand else None
        by_program, shift = [], 0
        for hunk in (part for whole in hunks_between(old, new) for part in (_split(whole) if by_hand else [whole])):
            if outputs and not by_hand.isdisjoint(map(_text_of, hunk.old + hunk.new)):
                yield Edit(name_of(path), (hunk,), printable(_question(hunk)), *outputs.around(hunk, shift))
            else:
                by_program.append(hunk)
            shift += len(hunk.new) - len(hunk.old)
        if by_program or not by_hand:
            question = draft.doubts.get(path) or _diagnostic_that_comes_or_goes(by_program)
            yield Edit(name_of(path), tuple(by_program), printable(question))


def _diagnostic_that_comes_or_goes(hunks: Sequence[Hunk]) -> str:
    """Return the question about the first, if any. One that only moved to another line or column does not count."""

    def diagnostics(lines: Iterator[bytes]) -> list[str]:
        texts = counted_lines(b"".join(lines)).elements()
        return [text for text in texts if _DIAGNOSTIC.search(text)]

    def shape(text: str) -> str:
        return re.sub(r"(?:(?<=[:(,])|(?<=line ))\d+", "0", _VARIABLE.sub("", _LEAD.sub("", text)))

    gone = diagnostics(line for hunk in hunks for line in hunk.old)
    come = diagnostics(line for hunk in hunks for line in hunk.new)
    for texts, others, verb in ((come, gone, "appears"), (gone, come, "is gone")):
        surplus = Counter(map(shape, texts)) - Counter(map(shape, others))
        if text := next((text for text in texts if shape(text) in surplus), None):
            return f"a diagnostic {verb}: `{_LEAD.sub('', text)}`"
    return ""


def lost_checks(old: bytes, new: bytes, checkers: Sequence[Checker]) -> str:
    """Say which checks are lost, if any. LLVM's scripts drop those of a shared prefix whose RUN lines differ."""
    for checker in checkers:
        before, after = (
            [each for each in checker.directives(text) if each.kind != "NOT" and each.pattern != b"{{.*}}"]
            for text in (old, new)
        )
        if before and not after:
            return f"the RUN line at {checker.line} is left with no checks"
        labels, left = ([each.pattern for each in found if each.kind == "LABEL"] for found in (before, after))
        names = set(map(_name_in, left))
        lost = [label for label in labels if _name_in(label) not in names]
        if lost and len(left) < len(labels):
            return f"the RUN line at {checker.line} loses the checks under `{decode(lost[0])}`"
    return ""


def _name_in(label: bytes) -> bytes:
    symbol = re.search(rb"@[^\s(]+", label)
    return symbol[0] if symbol else label


def _text_of(line: bytes) -> str:
    return decode(line).removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")


def _split(hunk: Hunk) -> Iterator[Hunk]:
    """Give each changed line a hunk of its own, apart from the lines that come or go beside it."""
    old, new = hunk.old, hunk.new
    if old and len(old) != len(new) and (not old[-1].endswith(b"\n") or old[0].startswith(b"\xef\xbb\xbf")):
        yield hunk  # The file's end or its BOM passes from one of these lines to another.
        return
    texts = ([_LEAD.sub("", _text_of(line)) for line in lines] for lines in (old, new))
    for gone, come in pair_by_likeness(*texts, enough=_ENOUGH_ALIKE):
        yield Hunk(hunk.start + gone.start, old[gone.start : gone.stop], new[come.start : come.stop])


def _question(hunk: Hunk) -> str:
    """Leave out what equal edits differ in: the rest of the line, its prefix, and the names of variables."""
    if len(hunk.old) == len(hunk.new) == 1:
        old, new = _text_of(hunk.old[0]), _text_of(hunk.new[0])
        changes = list(dict.fromkeys(_change(old, new, *stretches) for stretches in changed_words(old, new)))
        if 0 < len(changes) <= _MOST_CHANGES:
            return ", and ".join(changes)
    old, new = (
        " / ".join(f"`{' '.join(_VARIABLE.sub('[[...]]', _LEAD.sub('', _text_of(line))).split())}`" for line in lines)
        for lines in (hunk.old, hunk.new)
    )
    if old and new:
        return f"{old} became {new}"
    return f"a new line is checked: {new}" if new else f"the line is gone from the output: {old}"


def _change(old: str, new: str, gone: slice, come: slice) -> str:
    before, after = old[gone], new[come]
    if re.fullmatch(r"%[a-zA-Z_.][\w.]*", before) and _VARIABLE.fullmatch(after):
        return "a value that lost its name gets a variable"
    word = re.search(r"(?<![\w%@\[:-])[a-zA-Z]\w* ?$", old[: gone.start])
    lead = word[0].strip() if word and "{{" not in before + after else ""
    if not before:
        return f"`{after}` is new after `{lead}`" if lead else f"`{after}` is new"
    if not after:
        return f"`{before}` is gone after `{lead}`" if lead else f"`{before}` is gone"
    if lead and re.fullmatch(r"-?\d[\w.+-]*", before):  # A number means little without the word before it.
        before, after = f"{lead} {before}", f"{lead} {after}"
    olds, news = before.split("_"), after.split("_")
    parts = [pair for pair in zip(olds, news, strict=False) if pair[0] != pair[1]]
    if len(olds) == len(news) > 2 and len(parts) == 1 and "".join(parts[0]).isalpha():
        return f"`{parts[0][0]}` became `{parts[0][1]}` in a name"  # As in SPIR-V's `%_ptr_Function_int`.
    return f"`{before}` became `{after}`"


class _Outputs:
    """Finds the real output behind each line of an edited file."""

    def __init__(self, draft: Draft, path: str, comparisons: Sequence[Comparison]) -> None:
        self._diagnostics = draft.diagnostics[path]
        self._matches: dict[int, tuple[Sequence[str], int]] = {}
        for comparison in reversed(comparisons):
            if (place := comparison.check_file) and place.path == path:
                first, checker = draft.first_line(place), comparison.checker
                for line, found in checker.matches(draft.read(place)).items():
                    self._matches[first + line - 2] = checker.lines, found - 1
        self._indices = sorted(self._matches)

    def around(self, hunk: Hunk, shift: int) -> tuple[tuple[str, ...], int]:
        """Return some lines of output and the hunk's own among them. `shift` is how far earlier hunks have moved it."""
        near = [text for line, text in self._diagnostics if hunk.start - 1 <= line <= hunk.stop + 2]
        index = hunk.start + shift
        if (near and index not in self._matches) or not self._matches:
            return tuple(map(printable, dict.fromkeys(near))), -1
        nearest = self._indices[max(bisect.bisect(self._indices, index if hunk.new else index - 1) - 1, 0)]
        lines, at = self._matches[nearest]
        is_own = bool(hunk.new) and nearest == index
        start = max(at - _CONTEXT if is_own else at - 1, 0)
        shown = lines[start : start + 2 * _CONTEXT + max(len(hunk.new), 1)]
        return tuple(printable(line[:_LONGEST_LINE]) for line in shown), at - start if is_own else -1
