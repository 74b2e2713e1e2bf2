"""Reads what a script would run on any machine, and which features its suite could define, without running it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import lit.llvm.config
import lit.TestingConfig
from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.shell.syntax import ScriptLine

_BRANCH_MARKS = re.compile(r"%if\b.*?%\{(?=\s|-)|%else\s*%\{|%\}|%if\b")
_SCRIPT_KEYWORDS = {
    "RUN:": TestRunner.ParserKind.COMMAND,
    "DEFINE:": TestRunner.ParserKind.DEFINE,
    "REDEFINE:": TestRunner.ParserKind.REDEFINE,
}


@dataclass(slots=True)
class Outline:
    commands: list[ScriptLine] = field(default_factory=list)
    """After substitutions, with both branches of each `%if`."""
    written: list[str] = field(default_factory=list)
    """The same commands before substitutions."""
    conditions: list[tuple[int, str, str]] = field(default_factory=list)
    """The line, keyword and text of each REQUIRES and XFAIL."""
    end: int | None = None
    """The line of the `END.` at which lit stops reading."""


def read_outline(path: str, preamble: list[str], expand: Callable[[list[Any]], list[ScriptLine]]) -> Outline | None:
    """Return None for a script that does not parse. Its test fails with the cause."""
    outline = Outline()
    script: list[Any] = []
    parsers = {
        word: TestRunner.IntegratedTestKeywordParser(word, kind, initial_value=script)
        for word, kind in _SCRIPT_KEYWORDS.items()
    }
    keywords = [*parsers, "REQUIRES:", "XFAIL:", "UNSUPPORTED:", "END."]
    try:
        for line, keyword, text in TestRunner.parseIntegratedTestScriptCommands(path, keywords):
            if keyword == "END." and not text.strip():
                outline.end = line
                break
            if keyword in parsers:
                parsers[keyword].parseLine(line, text)
            elif keyword in ("REQUIRES:", "XFAIL:"):
                outline.conditions.append((line, keyword[:-1], text))
        if any(directive.needs_continuation() for directive in script):
            return None
        for directive in script:
            if isinstance(directive, TestRunner.CommandDirective):
                outline.written.append(directive.command)
                directive.command = _BRANCH_MARKS.sub(" ", directive.command)
            else:
                outline.written.append(directive.value)
                directive.value = _BRANCH_MARKS.sub(" ", directive.value)
        outline.commands = expand([*preamble, *script])
    except (InputError, OSError, ValueError):
        return None
    return outline


@functools.cache
def loaded_configs() -> list[str]:
    """Return a list of `lit.llvm`'s own config, which grows by each file that lit loads from the first call on."""
    paths: list[str] = [lit.llvm.config.__file__]
    load = lit.TestingConfig.TestingConfig.load_from_path

    @functools.wraps(load)
    def recording(config: Any, path: str, lit_config: Any) -> None:
        paths.append(path)
        load(config, path, lit_config)

    lit.TestingConfig.TestingConfig.load_from_path = recording
    return paths
