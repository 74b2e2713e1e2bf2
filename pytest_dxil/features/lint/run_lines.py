"""The rules for RUN lines and lit's other directives that the test runner passes over."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence

from pytest_dxil.checks.render import LIT_KEYWORDS
from pytest_dxil.features.lint.comments import Comment, is_one_slip_from, is_prose, is_switched_off
from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.features.lint.selection import SelectedPrefixes
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.run_lines import Outline, first_commented_run_line
from pytest_dxil.transcript import Transcript, Verdict

_HEAD_BYTES = 64 << 10
_COMMAND = re.compile(r"%[a-zA-Z{]|FileCheck|filecheck| \| ")
_CONDITION = re.compile(r"\s*(?:\*|[!(]*[\w=.+{}*-]+\)*(?:\s*(?:,|&&|\|\|)\s*[!(]*[\w=.+{}*-]+\)*)*)")
_KEYWORD = re.compile("|".join(f"{keyword}:" for keyword in LIT_KEYWORDS))
_NOT_FOUND = re.compile(
    r"([^\s:]{1,300}): (?:command )?not found$|unable to find `(.+)' in PATH|^\S*env: (\S+): No such file", re.MULTILINE
)
_SHELL_VARIABLE = re.compile(
    r"""'[^']*'|\\.|"(?P<quoted>(?:[^"\\]|\\.)*)"|(?<![\w$])(?<!-D)\$\{?(?P<name>[A-Za-z_]\w*|\?)"""
)
_OWN_SHELL = re.compile(r"\b(?:ba|z|da)?sh\s+-\w*c\b")
_OF_THE_LOADER = ("ORIGIN", "LIB", "PLATFORM")
_EXPECTED = re.compile(r"\bexpected-(?:error|warning|note|remark)(?:-re)?\s*(?:@\S+\s*)?[-+\d\s]{0,20}\{\{")
_VERIFY = re.compile(r"""[\s"'=,]--?verify(?:-diagnostics\S*|=(?P<prefixes>\S*))?(?![\w-])""")
_OPENING_COMMENTS = re.compile(rb"(?:[ \t\r]*(?:#.*)?\n)*")
_NEVER_TESTS = (
    "~",
    ".bak",
    ".orig",
    ".rej",
    ".disabled",
    ".md",
    ".rst",
    ".in",
    ".cfg",
    ".cfg.py",
    ".script",
    ".patch",
    ".diff",
)


def find_mistyped_keywords(path: str, comments: Sequence[Comment], selection: SelectedPrefixes) -> Iterator[Finding]:
    for comment in comments:
        if _KEYWORD.search(comment.text) or is_switched_off(comment.head) or comment.head in selection.prefixes:
            continue
        if keyword := _meant_keyword(comment):
            rule = Rule.MISTYPED_RUN if keyword == "RUN" else Rule.MISSPELT_DIRECTIVE
            written = re.split(r"(?<=[:;])|\s(?!\s*:)", comment.text)[0]
            yield Finding(path, comment.line, rule, f"'{written}' is not read as a directive; write {keyword}:")


def find_runs_after_end(path: str, text: str, outline: Outline) -> Iterator[Finding]:
    end = outline.end
    if end and outline.after_end and re.search(r"\wEND\.", line := text.split("\n")[end - 1]):
        message = f"lit stops reading at the END. in '{line.split()[-1]}' on line {end}, so this never runs"
        yield Finding(path, outline.after_end, Rule.MISTYPED_RUN, message)


def find_runs_hidden_from_harness(path: str, comments: Sequence[Comment], seen: Collection[int]) -> Iterator[Finding]:
    for comment in comments:
        if comment.text.startswith("RUN:") and comment.line not in seen:
            message = (
                "DXC's harness does not see this line: it needs a space after RUN:, and only spaces, ; and / before"
            )
            yield Finding(path, comment.line, Rule.MISTYPED_RUN, message)


def find_missing_tool(transcript: Transcript, outline: Outline) -> Iterator[Finding]:
    """Find an XFAIL test that fails for a missing command, in the words of lit's shell, bash, `not` or `env`."""
    if transcript.verdict is not Verdict.XFAIL or not transcript.lines:
        return
    last = transcript.lines[-1]
    failed = (step for step in last.steps if step.exit_code == 127 or (step.exit_code and step.prefix))
    messages = [os.fsdecode((step.stderr or step.stdout)[-_HEAD_BYTES:]) for step in failed]
    messages += [transcript.error.cause] if transcript.error else []
    if found := next(filter(None, map(_NOT_FOUND.search, messages)), None):
        tool = next(filter(None, found.groups())).strip("'\"")
        line = next((line for line, keyword, _ in outline.conditions if keyword == "XFAIL"), last.line)
        message = f"the test fails as expected only because {tool} is not found, on line {last.line}"
        yield Finding(transcript.path, line, Rule.XFAIL_MISSING_TOOL, message)


def find_shell_variables(path: str, commands: Sequence[ScriptLine], environment: Collection[str]) -> Iterator[Finding]:
    """Find `$NAME` in lit's shell. Symbols have a `$` too, so the name must be set, or be bare and in capitals."""
    known = {"?", "PWD", *environment}
    for command in commands:
        known.update(re.findall(r"\b(?:export|env)\s+([A-Za-z_]\w*)=", command.text))
        names = []
        for found in () if _OWN_SHELL.search(command.text) else _SHELL_VARIABLE.finditer(command.text):
            if (name := found["name"]) and (name in known or (name.isupper() and name.isalpha() and len(name) > 2)):
                names.append(name)
            names += known.intersection(re.findall(r"(?<!\\)\$\{?(\w+)", found["quoted"] or ""))
        if name := next((name for name in names if name not in _OF_THE_LOADER), None):
            message = f"lit's shell has no variables, so ${name} is plain text; use a substitution"
            yield Finding(path, command.number or 1, Rule.SHELL_VARIABLE, message)


def find_unverified(path: str, text: str, commands: Sequence[ScriptLine]) -> Iterator[Finding]:
    """Find an `expected-error` or its kin that no `-verify` or `-verify-diagnostics` reads."""
    flags = [found for command in commands for found in _VERIFY.finditer(command.text)]
    if "expected-" not in text or any("expected" in (found["prefixes"] or "expected") for found in flags):
        return
    numbered = enumerate(text.split("\n"), 1)
    lines = [
        number for number, line in numbered if (found := _EXPECTED.search(line)) and _is_own(line[: found.start()])
    ]
    if lines and commands:
        these = f"{len(lines)} expected diagnostics are" if lines[1:] else "this expected diagnostic is"
        cause = "no -verify has the prefix expected" if flags else "no RUN line verifies diagnostics"
        yield Finding(path, lines[0], Rule.UNVERIFIED_DIAGNOSTIC, f"{cause}, so {these} never checked")


def _is_own(before: str) -> bool:
    """Return whether what follows this text is a comment of its own, and no part of a directive or a remark."""
    return not (before.endswith("-") or re.search(r"[A-Z]{3}[\w-]*:|FIXME|TODO", before))


def find_uncollected(path: str, suffixes: Collection[str]) -> Finding | None:
    """Look for RUN lines in a file that lies in a folder of tests, and is not one of them."""
    folder, name = os.path.split(path)
    if name.endswith(_NEVER_TESTS) or name[0] == "." or "README" in name.upper() or "Inputs" in folder.split(os.sep):
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return None
    if name.endswith(".py") and (opening := _OPENING_COMMENTS.match(data)):
        data = opening[0]  # Further down, a RUN line is a string in a Python test.
    if not (line := first_commented_run_line(data)):
        return None
    message = f"it has RUN lines, but only {', '.join(sorted(suffixes))} files are collected here"
    return Finding(path, line, Rule.UNCOLLECTED_FILE, message)


def _meant_keyword(comment: Comment) -> str | None:
    head, has_colon = comment.head.upper(), comment.rest.lstrip().startswith(":")
    argument = comment.rest.lstrip(" \t:;")
    if not argument or comment.rest[0] not in " \t:;" or not (has_colon or comment.head == head):
        return None
    is_command = bool(_COMMAND.search(argument))
    if head == "RUN" and comment.alone and (is_command or not (is_prose(argument) or argument.startswith("line"))):
        return "RUN"
    if has_colon and is_command and comment.head == head and "X" not in head and is_one_slip_from(head, "RUN"):
        return "RUN"
    for keyword in ("REQUIRES", "XFAIL", "UNSUPPORTED"):
        is_near = has_colon and comment.head == head and len(head) > 4 and is_one_slip_from(head, keyword)
        if (head == keyword or is_near) and comment.alone and _CONDITION.fullmatch(argument):
            return keyword
    return None
