"""Reads what a script says without running it. Every feature that looks at RUN lines gets them from here."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.run.shell.syntax import ScriptLine

_BRANCH_MARKS = re.compile(r"%if\b.*?%\{(?=\s|-)|%else\s*%\{|%\}|%if\b")
_SCRIPT_KEYWORDS = {
    "RUN:": TestRunner.ParserKind.COMMAND,
    "DEFINE:": TestRunner.ParserKind.DEFINE,
    "REDEFINE:": TestRunner.ParserKind.REDEFINE,
}
_IN_A_COMMENT = re.compile(rb"^[ \t]*(?:[^\w\s]{1,4}[ \t]*)?RUN:[ \t]*\S", re.MULTILINE)


@dataclass(slots=True)
class Outline:
    commands: list[ScriptLine] = field(default_factory=list)
    """After substitutions, with both branches of each `%if`."""
    written: list[str] = field(default_factory=list)
    """The same commands, and the values of DEFINE lines, before substitutions."""
    conditions: list[tuple[int, str, str]] = field(default_factory=list)
    """The line, keyword and text of each REQUIRES and XFAIL."""
    end: int | None = None
    """The line of the `END.` at which lit stops reading."""
    after_end: int | None = None
    """The first RUN line after that."""


def written_commands(path: str) -> list[ScriptLine]:
    """Return the RUN lines, joined with their continuations and before substitutions. Raises InputError."""
    script = _read_script(path, Outline())
    commands = (each for each in script if isinstance(each, TestRunner.CommandDirective))
    return [ScriptLine(each.start_line_number, re.sub(TestRunner.kPdbgRegex, r"\2", each.command)) for each in commands]


def read_outline(path: str, preamble: list[str], expand: Callable[[list[Any]], list[ScriptLine]]) -> Outline | None:
    """Return None for a script that does not parse. Its test fails with the cause."""
    outline = Outline()
    try:
        script = _read_script(path, outline)
        if any(directive.needs_continuation() for directive in script):
            return None
        for directive in script:
            part = "command" if isinstance(directive, TestRunner.CommandDirective) else "value"
            outline.written.append(getattr(directive, part))
            setattr(directive, part, _BRANCH_MARKS.sub(" ", outline.written[-1]))
        outline.commands = expand([*preamble, *script])
    except InputError:
        return None
    return outline


def first_commented_run_line(data: bytes) -> int | None:
    """For a file that is no test: the first line on which `RUN:` opens a comment, and is not a part of other text."""
    found = _IN_A_COMMENT.search(data)
    return data.count(b"\n", 0, found.end()) + 1 if found else None


def _read_script(path: str, outline: Outline) -> list[Any]:
    script: list[Any] = []
    parsers = {
        word: TestRunner.IntegratedTestKeywordParser(word, kind, initial_value=script)
        for word, kind in _SCRIPT_KEYWORDS.items()
    }
    keywords = [*parsers, "REQUIRES:", "XFAIL:", "UNSUPPORTED:", "END."]
    try:
        for line, keyword, text in TestRunner.parseIntegratedTestScriptCommands(path, keywords):
            if outline.end:
                outline.after_end = outline.after_end or (line if keyword == "RUN:" else None)
            elif keyword == "END." and not text.strip():
                outline.end = line
            elif keyword in parsers:
                parsers[keyword].parseLine(line, text)
            elif keyword in ("REQUIRES:", "XFAIL:"):
                outline.conditions.append((line, keyword[:-1], text))
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
    except ValueError as error:
        if not outline.end:
            raise InputError(str(error).replace("\n", " "), path) from None
    return script
