"""The lint's rules, one finding, and the ways to silence a rule."""

from __future__ import annotations

import enum
import fnmatch
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_dxil.errors import InputError, nearest_names

_MARKER = re.compile(r"lit-lint: *ignore(?P<line>-next-line)?=(?P<rules>[\w-]*(?:, ?[\w-]+)*)")


class Rule(str, enum.Enum):
    MISSING_COLON = "missing-colon"
    WRONG_CASE = "wrong-case"
    MISSPELT_DIRECTIVE = "misspelt-directive"
    STRAY_SPACE = "stray-space"
    MISTYPED_RUN = "mistyped-run"
    UNSELECTED_PREFIX = "unselected-prefix"
    KEYWORD_PREFIX = "keyword-prefix"
    NO_FILECHECK = "no-filecheck"
    IGNORED_DIRECTIVE = "ignored-directive"
    SELF_MATCH = "self-match"
    PATH_MATCH = "path-match"
    ONLY_WILDCARD = "only-wildcard"
    UNDEFINED_VARIABLE = "undefined-variable"
    AMBIGUOUS_PREFIX = "ambiguous-prefix"
    XFAIL_MISSING_TOOL = "xfail-missing-tool"
    SHELL_VARIABLE = "shell-variable"
    UNVERIFIED_DIAGNOSTIC = "unverified-diagnostic"
    UNKNOWN_FEATURE = "unknown-feature"
    UNCOLLECTED_FILE = "uncollected-file"
    WRONG_OPCODE = "wrong-opcode"
    BAD_IGNORE = "bad-ignore"


class Finding(NamedTuple):
    path: str
    line: int
    rule: Rule
    message: str
    prefix: str = ""
    """The finding is void if another test selects this prefix in the file."""


def rule_named(name: str) -> Rule:
    names = [rule.value for rule in Rule]
    if name not in names:
        near = nearest_names(name, names)
        hint = f"did you mean {near[0]}?" if near else f"the rules are {', '.join(names)}"
        raise InputError(f"the lint has no rule {name!r}: {hint}")
    return Rule(name)


class IniSilences:
    """The lines of `lit_lint_ignore`: a rule, then the files that it is silenced in, or none for all."""

    def __init__(self, lines: Sequence[str], folder: str) -> None:
        self._patterns: dict[Rule, list[str]] = defaultdict(list)
        for name, *patterns in map(str.split, lines):
            for pattern in patterns or ["*"]:
                # One that starts with `*` also reaches a suite outside the ini file's folder.
                path = os.path.normpath(os.path.join("" if pattern[0] == "*" else glob.escape(folder), pattern))
                self._patterns[rule_named(name)] += [path, path + "/*"]

    def covers(self, finding: Finding) -> bool:
        return any(fnmatch.fnmatch(finding.path, pattern) for pattern in self._patterns[finding.rule])


def without_silenced(path: str, text: str, findings: Iterable[Finding]) -> list[Finding]:
    """Apply the `lit-lint:` comments in `text`, and add a finding for each that names no rule."""
    silenced: set[tuple[Rule, int | None]] = set()
    kept = list(findings)
    line, counted = 1, 0
    for marker in _MARKER.finditer(text):
        line, counted = line + text.count("\n", counted, marker.start()), marker.start()
        for name in marker["rules"].split(","):
            try:
                silenced.add((rule_named(name.strip()), line + 1 if marker["line"] else None))
            except InputError as error:
                kept.append(Finding(path, line, Rule.BAD_IGNORE, error.cause))
    return [finding for finding in kept if silenced.isdisjoint({(finding.rule, None), (finding.rule, finding.line)})]
