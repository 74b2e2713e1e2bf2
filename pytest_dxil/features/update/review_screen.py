"""Shows a review: on the whole terminal with one key for each answer, or as plain lines for answers from a pipe."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.features.feature import Terminal
from pytest_dxil.features.update.draft import decode
from pytest_dxil.features.update.edits import Edit, Hunk, changed_words, lines_of
from pytest_dxil.features.update.review import Review
from pytest_dxil.report.text import one_line

Line = list[tuple[str, str]]
"""Stretches of text, each with its style first."""

_OLD, _NEW, _MARKED, _FAINT, _KEY = "ansired", "ansigreen", " bold reverse", "ansibrightblack", "bold ansicyan"
_AROUND = "nobold"
"""The style of the lines around an edit, which are cut at the screen's edge and not wrapped."""
_WARNING = "ansiyellow"
_OTHER_LINE = "No -NEXT ties this check to its line. If that is gone and this is another, the old output passes too."
_CONTEXT = 2
_EXAMPLE_LINES = 12
_TWO_COLUMNS_FROM = 150
_LONGEST_QUESTION = 200
_WORDS = {
    "accept": "a",
    "y": "a",
    "yes": "a",
    "reject": "r",
    "n": "r",
    "no": "r",
    "skip": "s",
    "undo": "u",
    "quit": "q",
}


def as_text(text: str, most: int | None = None) -> str:
    """Return a line that is safe to show: a compiler's output must not move the cursor over an edit."""
    text = one_line(text.rstrip("\r\n").expandtabs(4), None)
    return text[: most - 3] + "..." if most and len(text) > most else text


class Screen:
    def __init__(self, review: Review, text_of: Callable[[str], bytes | None], shown: Callable[[str], str]) -> None:
        """`text_of` gives a file as it was before the run, and `shown` its name as the user knows it."""
        self._review, self._text_of, self._shown = review, text_of, shown

    def run(self, terminal: Terminal) -> None:
        """Ask the questions. The answers so far count, however the user leaves."""
        with terminal.taken():
            if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
                return self._run_on_terminal()
        return self._run_on_lines(terminal)

    def _keys(self) -> dict[str, str]:
        review = self._review
        if review.is_done:
            return {"enter": "write the accepted edits", "u": "undo"}
        if review.position.edit is not None:
            keys = {"a": "accept", "r": "reject", "s": "skip", "A/R/S": "the rest too"}
        elif len(review.group.edits) > 1:
            keys = {"a": "accept all", "r": "reject all", "s": "skip", "o": "one by one"}
        else:
            keys = {"a": "accept", "r": "reject", "s": "skip"}
        return keys | {"u": "undo", "q": "quit"}

    def _press(self, key: str) -> bool:
        """Return whether the key means anything here."""
        review = self._review
        if key == "u":
            review.undo()
        elif review.is_done:
            return False
        elif key == "o":
            review.one_by_one()
        elif key.lower() in ("a", "r", "s"):
            review.answer("accept" if key in "aA" else "reject" if key in "rR" else "skip", for_rest=key.isupper())
        else:
            return False
        return True

    def _heading(self) -> list[Line]:
        review = self._review
        if review.is_done:
            return [[("bold", "That was the last question. Nothing is written yet.")]]
        group, (number, at) = review.group, review.position
        size = group.size if at is None else f"edit {at + 1} of {len(group.edits)}"
        question = as_text(group.question, _LONGEST_QUESTION)
        return [[(_FAINT, f"[{number + 1}/{len(review.groups)}] {group.id} "), ("bold", question), ("", f", {size}")]]

    def _body(self, width: int) -> Iterator[Line]:
        review, at = self._review, self._review.position.edit
        if review.is_done:
            for group in review.groups:
                answers = {review.answers[edit.id] for edit in group.edits}
                word = answers.pop() if len(answers) == 1 else "mixed"
                style = {"accept": _NEW, "reject": _OLD}.get(word, _FAINT)
                yield [(style, f"{word:8}"), ("", f"{as_text(group.question, _LONGEST_QUESTION)}, {group.size}")]
            return
        edits = review.group.examples() if at is None else [review.group.edits[at]]
        for edit in edits:
            is_brief = len(edits) > 1  # So that three examples fit on a screen.
            left, right = list(self._diff(edit, 0 if is_brief else _CONTEXT)), list(_output(edit, is_brief))
            if is_brief and len(left) > _EXAMPLE_LINES:
                left[_EXAMPLE_LINES:] = [[(_FAINT, f"... and {len(left) - _EXAMPLE_LINES} more lines, which o shows")]]
            place = f"{self._shown(edit.path)}:{edit.line}"
            yield from ([], [("bold", as_text(place)), (_FAINT, f"  {edit.id}")])
            if right and width >= _TWO_COLUMNS_FROM:
                yield from _side_by_side(left, [[(_FAINT, "output:")], *right], (width - 4) // 2)
            else:
                yield from left
                for at, line in enumerate(right):
                    yield [(_FAINT, "       " if at else "output "), *line]
        if more := at is None and len(review.group.edits) - len(edits):
            yield from ([], [(_FAINT, f"... and {more:,} more")])
        if any(each.may_take_other_line for each in (review.group.edits if at is None else edits)):
            yield from ([], [(_WARNING, _OTHER_LINE)])

    def _diff(self, edit: Edit, context: int) -> Iterator[Line]:
        lines, done = lines_of(self._text_of(edit.path)), 0
        for hunk, following in itertools.zip_longest(edit.hunks, edit.hunks[1:]):
            start = max(hunk.start - context, done)
            if start > done > 0:
                yield [(_FAINT, "  ...")]
            done = min(hunk.stop + context, following.start if following else len(lines))
            yield from ([(_AROUND, "  " + as_text(decode(line)))] for line in lines[start : hunk.start])
            yield from _changed_lines(hunk)
            yield from ([(_AROUND, "  " + as_text(decode(line)))] for line in lines[hunk.stop : done])

    def _run_on_lines(self, terminal: Terminal) -> None:
        """Ask line by line. With nobody to answer, it shows every question and accepts none."""
        while not self._review.is_done:
            terminal.line()
            for line in (*self._heading(), *self._body(0)):
                terminal.line("".join(text for _, text in line))
                marks = "".join(("^" if style.endswith(_MARKED) else " ") * len(text) for style, text in line)
                if marks.strip():
                    terminal.line(marks.rstrip())
            prompt = ", ".join(f"{key}: {meaning}" for key, meaning in self._keys().items())
            while True:
                answer = terminal.ask(f"{prompt}? ")
                key = _WORDS.get(answer.strip().lower(), answer.strip()) if answer else "s"
                if key == "q":
                    return
                if self._press(key):
                    break

    def _run_on_terminal(self) -> None:
        from prompt_toolkit import Application
        from prompt_toolkit.formatted_text import FormattedText
        from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
        from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window

        keys, top = KeyBindings(), 0

        def body() -> list[Line]:
            nonlocal top
            size = application.output.get_size()
            rows = [row for line in self._body(size.columns) for row in _wrapped(line, size.columns - 1)]
            room = size.rows - sum(len(_wrapped(line, size.columns)) for line in (*self._heading(), *footer()))
            top = max(min(top, len(rows) - room), 0)
            if (below := len(rows) - top - room) > 0:
                return [*rows[top : top + room - 1], [(_KEY, f"{below + 1} more lines: space and the arrows scroll")]]
            return rows[top:]

        def footer() -> list[Line]:
            hints = [each for key, meaning in self._keys().items() for each in ((_KEY, key), ("", f" {meaning}  "))]
            return [[(_FAINT, self._review.tally)], hints]

        def window(lines: Callable[[], list[Line]], *, is_fixed: bool) -> Window:
            control = FormattedTextControl(lambda: FormattedText(_joined(lines())))
            return Window(control, wrap_lines=True, dont_extend_height=is_fixed, always_hide_cursor=True)

        @keys.add("<any>")
        def press(event: KeyPressEvent) -> None:
            nonlocal top
            key, page = event.key_sequence[0].key, application.output.get_size().rows - 5
            scroll = {"down": 1, "j": 1, "up": -1, "k": -1, " ": page, "pagedown": page, "pageup": -page}
            if key in ("q", "c-c", "c-d") or (key == "c-m" and self._review.is_done):
                application.exit()
            top = 0 if self._press(_WORDS.get(key, key)) else top + scroll.get(key, 0)

        for name in ("up", "down", "pageup", "pagedown", "enter", "c-c", "c-d"):
            keys.add(name)(press)
        windows = [window(self._heading, is_fixed=True), window(body, is_fixed=False), window(footer, is_fixed=True)]
        application: Application[None] = Application(Layout(HSplit(windows)), key_bindings=keys, full_screen=True)
        application.run()


def _changed_lines(hunk: Hunk) -> Iterator[Line]:
    old, new = ([as_text(decode(line)) for line in lines] for lines in (hunk.old, hunk.new))
    changes = list(map(changed_words, old, new)) if len(old) == len(new) else []
    for side, (sign, style, lines) in enumerate((("- ", _OLD, old), ("+ ", _NEW, new))):
        for line, stretches in itertools.zip_longest(lines, changes):
            yield [(style, sign), *_marked(line, [each[side] for each in stretches or ()], style)]


def _marked(text: str, stretches: Sequence[slice], style: str) -> Line:
    line, done = [], 0
    for stretch in stretches:
        line += [(style, text[done : stretch.start]), (style + _MARKED, text[stretch])]
        done = stretch.stop
    return [*line, (style, text[done:])]


def _output(edit: Edit, is_brief: bool) -> Iterator[Line]:
    """Yield the real output, with the words marked that the edit adds."""
    if not edit.output:
        return
    hunk = edit.hunks[0]
    old, new = (decode(lines[0]) if lines else "" for lines in (hunk.old, hunk.new))
    own = range(edit.target, edit.target + len(hunk.new)) if edit.target >= 0 else range(0)
    shown = range(own.start - 1, own.stop + 1) if own else range(4)
    for at, line in enumerate(map(as_text, edit.output)):
        if at not in own:
            if at in shown or not is_brief:
                yield [(_AROUND, f"  {line}")]
            continue
        # Line the output up with the new pattern, to find in it the words that differ from the old one.
        added = [come for _, come in changed_words(old, new)] if len(hunk.old) == len(hunk.new) else []
        differing = changed_words(new, line)
        marks = filter(None, (_counterpart(each, differing, new, line) for each in added))
        yield [("bold", "> "), *_marked(line, sorted(marks, key=lambda each: each.start), "bold")]


def _counterpart(stretch: slice, differing: Sequence[tuple[slice, slice]], pattern: str, line: str) -> slice | None:
    before = [pair for pair in differing if pair[0].stop <= stretch.start]
    start = before[-1][1].stop + max(stretch.start - before[-1][0].stop - 2, 0) if before else 0
    words = r"\s*".join(map(re.escape, pattern[stretch].split()))
    found = words and re.compile(rf"(?<!\w){words}(?!\w)").search(line, start)
    return slice(*found.span()) if found else None


def _joined(lines: Sequence[Line]) -> Line:
    return [stretch for line in lines for stretch in (("", "\n"), *line)][1:]


def _wrapped(line: Line, width: int) -> list[Line]:
    rows: list[Line] = [[]]
    room = width = max(width, 1)
    for style, text in line:
        text = text[: max(room - 3, 0)] + "..." if style == _AROUND and len(text) > room else text
        while len(text) > room:
            rows[-1].append((style, text[:room]))
            text, room = text[room:], width
            rows.append([])
        rows[-1].append((style, text))
        room -= len(text)
    return rows


def _side_by_side(left: Sequence[Line], right: Sequence[Line], width: int) -> Iterator[Line]:
    columns = ([row for line in lines for row in _wrapped(line, width)] for lines in (left, right))
    for one, other in itertools.zip_longest(*columns, fillvalue=[]):
        yield [*one, ("", " " * (width - sum(len(text) for _, text in one))), (_FAINT, " | "), *other]
