"""Expands a script as lit does, but tries only the substitutions that can match a line."""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.limits import MAX_LINE_CHARACTERS, MAX_SUBSTITUTION_ROUNDS
from pytest_dxil.run.shell.syntax import ScriptLine

Rule = tuple[str, str | None, Any]
"""A text that every match holds; the pattern, or None if that text is all of it; and the value."""

_regex_parser: Any = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_PERCENT = "#_MARKER_#"  # lit hides `%%` as this, and a pattern may notice.
_RARE_DEFAULT = re.compile(r"%[{b/:T]")
_PREFIX = re.compile(TestRunner.kPdbgRegex)


def rules_of(pairs: Sequence[tuple[str, Any]]) -> list[Rule]:
    rules: list[Rule] = []
    for pattern, value in pairs:
        needle, is_whole = _literal_in(pattern)
        rules.append((needle, None if is_whole and isinstance(value, str) else pattern, value))
    return rules


def script_line(command: str) -> ScriptLine:
    """Take an expanded command apart from the `%dbg(RUN: at line N)` that lit puts before it."""
    if not (prefixed := _PREFIX.fullmatch(command)):
        return ScriptLine(0, command)
    number = re.search(r"at line (\d+)", prefixed[1])
    return ScriptLine(int(number[1]) if number else 0, prefixed[2].lstrip())


class Expander:
    """Expands one test's script."""

    def __init__(
        self,
        configured: list[Rule],
        common: dict[str, str],
        all_pairs: Callable[[], list[tuple[str, Any]]],
        features: Collection[str],
        rounds: int | None,
    ) -> None:
        """`common` has lit's defaults that most lines use. `all_pairs` makes the whole list, which costs more."""
        self._configured = configured
        self._common: list[Rule] | None = None
        if not any("%" in value for value in common.values()):
            self._common = [(pattern, None, value) for pattern, value in common.items()]
        self._all_pairs = all_pairs
        self._pairs: list[tuple[str, Any]] | None = None
        self._rules: list[Rule] | None = None
        self._features = features
        self._rounds = rounds

    def expand(self, directives: Sequence[Any], path: str) -> list[ScriptLine]:
        lines = []
        for directive in directives:
            number = getattr(directive, "start_line_number", 0)
            try:
                if isinstance(directive, TestRunner.SubstDirective):
                    self._pairs, self._rules = self._pairs or self._all_pairs(), None
                    directive.adjust_substitutions(self._pairs)
                    continue
                text = self._to_fixed_point(getattr(directive, "command", directive)).replace(_PERCENT, "%")
            except (ValueError, re.error) as error:
                raise InputError(str(error), path, number) from None
            except RecursionError:
                raise InputError("a condition or %if is nested too deeply", path, number) from None
            lines.append(ScriptLine(number, script_line(text).text))
        return lines

    def _to_fixed_point(self, line: str) -> str:
        expanded = self._once(line)
        if self._rounds is None:
            return expanded
        for _ in range(rounds := min(self._rounds, MAX_SUBSTITUTION_ROUNDS)):
            if expanded == line:
                break
            line, expanded = expanded, self._once(expanded)
        if expanded != line:
            raise ValueError(f"substitutions still expand after the recursion limit of {rounds}")
        return expanded

    def _once(self, line: str) -> str:
        line = line.replace("%%", _PERCENT)
        if "%if " in line:
            line = self._choose_branches(line)
        if self._pairs is None and self._common:
            configured = _apply(self._configured, line)
            if not _RARE_DEFAULT.search(configured):
                return _apply(self._common, configured).strip()
        self._pairs = self._pairs or self._all_pairs()
        self._rules = self._rules or rules_of(self._pairs)
        return _apply(self._rules, line).strip()

    def _choose_branches(self, line: str) -> str:
        if re.search("%if(?! )", line):  # lit never returns from this.
            raise ValueError("'%if' needs a space after it; write '%%if' for the text itself")
        # lit would also strip the line and turn hidden percent signs back.
        guarded = line.replace(_PERCENT, "\0") + "\1"
        (chosen,) = TestRunner.applySubstitutions([guarded], [], dict.fromkeys(self._features, True))
        return str(chosen[:-1].replace("\0", _PERCENT))


def _apply(rules: list[Rule], line: str) -> str:
    for needle, pattern, value in rules:
        if needle in line:
            if needle and line.count(needle) * len(value) > MAX_LINE_CHARACTERS:
                line = " " * (MAX_LINE_CHARACTERS + 1)
            elif pattern is None:
                line = line.replace(needle, value)
            else:
                line = _compile(pattern).sub(str(value.replace("\\", "\\\\")), line)
            if len(line) > MAX_LINE_CHARACTERS:
                raise ValueError(f"the line expands past the limit of {MAX_LINE_CHARACTERS:,} characters")
            line = line.replace("%%", _PERCENT)
    return line


_compile = functools.cache(re.compile)


@functools.cache
def _literal_in(pattern: Any) -> tuple[str, bool]:
    """Return the longest text that every match of `pattern` holds, and whether the pattern is just that."""
    if not isinstance(pattern, str):
        return "", False
    try:
        parsed = _regex_parser.parse(pattern)
    except re.error as error:
        raise InputError(f"the config's substitution {pattern!r} is not a regular expression: {error}") from None
    if parsed.state.flags & re.IGNORECASE:
        return "", False
    needle = max("".join(_required_characters(parsed)).split("\0"), key=len)
    return needle, bool(needle) and all(kind is _regex_parser.LITERAL for kind, _ in parsed) and "\0" not in pattern


def _required_characters(parsed: Any) -> Iterator[str]:
    for kind, argument in parsed:
        if kind is _regex_parser.LITERAL:
            yield chr(argument)
        elif kind is _regex_parser.SUBPATTERN and not argument[1]:
            yield from _required_characters(argument[3])
        else:
            yield "\0"
