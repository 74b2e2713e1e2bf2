"""What must go on happening to a smaller input: a failure, a wrong line, matching output, or what a command says."""

from __future__ import annotations

import contextlib
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import diff
from pytest_dxil.compilers.compiler import Blame, Change, Compiler, Ending, Kind, Pass
from pytest_dxil.compilers.dxc import IN_FRONT_END, Dxopt
from pytest_dxil.errors import InputError
from pytest_dxil.features.bisect.check import Finding
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.program import ProgramTimeout, run_program
from pytest_dxil.system.exit_codes import running_pass
from pytest_dxil.system.quoting import split_words

SAY_WHAT_TO_KEEP = "say what to keep with --keep REGEX or --test COMMAND"
_SYNTAX_ONLY = {"dxc": "-ast-dump", "clang": "-fsyntax-only"}
"""For the compilers of source code, the option that gives only the front end's diagnostics."""
_MESSAGE = re.compile(
    r"Assertion .*|.*\nUNREACHABLE executed.*|\*\*\* Bad machine code.*|\A.*(?=(?s:.*)Broken \w+ found)"
)
# Places, numbers and names of values change as a module shrinks. So do the operands of a node that is not selected.
_INCIDENTAL = re.compile(r"^(?:.*error: )+(?:.*?:\d+:\d+: )?|\b(?:0x[0-9a-f]+|t?\d+)\b|%(?!llvm\.)[-\w$.]+")
_NODE = re.compile(r"(Cannot select: ).*?: .*? = ([\w:]+).*")
_DIAGNOSTIC = re.compile(r"\b(?:warning|error): (.*)")
_NAME_OR_NUMBER = re.compile(r"'[^']*'|\d+")


class Goal(NamedTuple):
    words: str
    holds: Callable[[Compiler], bool]
    """Is given the command with a smaller input, or with fewer options."""
    passes: tuple[Pass, ...] = ()
    """Those that may show it when they run alone."""
    may_drop_options: bool = True


def of_failure(compiler: Compiler, first: Ending, keep: re.Pattern[str] | None) -> Goal:
    """Require a failure in the same place, with the same message or one that matches `keep`."""
    blame = None
    with contextlib.suppress(InputError):  # Then the message alone has to do.
        blame = compiler.blame()
    words, message = str(blame) if blame else f"{compiler.name} {first.kind.value}", _message(first)
    if keep and not keep.search(first.said):
        raise InputError(f"nothing in what the compiler says ({words}) matches --keep '{keep.pattern}'")
    is_there = _in_same_place(compiler, first, blame)

    def holds(smaller: Compiler) -> bool:
        ending = smaller.run()
        if ending.kind is not first.kind:
            return False
        if keep or first.kind is Kind.INVALID:
            return bool(keep.search(ending.said) if keep else first.is_like(ending)) and is_there(smaller, ending)
        return _message(ending) == message and is_there(smaller, ending)

    has_message = first.errors and "frontend command failed" not in first.gist
    detail = ", with words that match" if keep else f": {first.gist}" if has_message else ""
    return Goal(words + detail, holds, tuple(filter(None, (blame.breaking, blame.failing))) if blame else ())


def of_output(compiler: Compiler, first: Ending, keep: re.Pattern[str]) -> Goal:
    """Require output that matches `keep`. Passes may be dropped only if they make that text, and the input lacks it."""
    if not keep.search(first.output + first.said):
        raise InputError(f"nothing in the compiler's output matches --keep '{keep.pattern}'")

    def is_in_input(each: Compiler) -> bool:
        return bool(keep.search(each.source.decode(errors="replace")))

    is_made = compiler.family not in _SYNTAX_ONLY and not is_in_input(compiler)

    def holds(smaller: Compiler) -> bool:
        if is_made and is_in_input(smaller):
            return False
        ending = smaller.run()
        return ending.kind is Kind.SUCCESS and bool(keep.search(ending.output + ending.said))

    return Goal("the output matches", holds, may_drop_options=is_made)


def of_finding(finding: Finding, first: Ending) -> Goal:
    """Require that the pass behind a failed CHECK line still makes or removes the text that the line is about."""
    compiler, found, _ = finding.link
    maker, is_made = found.stage.maker if found.stage else None, finding.verb == "made"

    def count(lines: Iterable[str]) -> int:
        return sum(map(finding.shows, filter(str.strip, lines)))

    def balance(change: Change) -> tuple[bool, bool]:
        """Return whether the pass wrote or took away such a line, and whether that changes their number."""
        rows = diff(change.before, change.after)
        added = count(rows.new.lines[index] for index in rows.added)
        removed = count(rows.old.lines[index] for index in rows.removed)
        return (added > 0, added > removed) if is_made else (removed > 0, removed > added)

    def has_text(ending: Ending) -> bool:
        return ending.kind is Kind.SUCCESS and bool(count(ending.output.split("\n")))

    def does_it(smaller: Compiler) -> bool:
        changes = (each for trail in smaller.trails(None) for each in trail.changes)
        own = (each for each in changes if maker and each.stage and each.stage.maker.name == maker.name)
        return any(balance(each) >= wanted for each in own)

    def holds(smaller: Compiler) -> bool:
        ending = smaller.run()
        return (has_text(ending) if is_in_output else ending.kind is Kind.SUCCESS) and does_it(smaller)

    wanted, is_in_output = balance(found), is_made and has_text(first)
    with contextlib.suppress(InputError):
        if maker and wanted[0] and does_it(compiler):
            return Goal(f"the pass {maker} {finding.verb} {finding.subject}", holds, (maker,))
    if not is_in_output:
        raise InputError(f"a CHECK line fails, but no pass makes or removes its text, so {SAY_WHAT_TO_KEEP}")
    return Goal(f"the output has {finding.subject}", lambda smaller: has_text(smaller.run()), may_drop_options=False)


def users_test(command: str, name: str, seconds: float) -> Callable[[str], bool]:
    """Return whether the command exits with 0 for a text, which it gets as a file of this name."""
    line = command if "%s" in command.replace("%%", "") else f"{command} %s"

    def filled(text: str, path: str) -> str:
        return re.sub("%[%s]", lambda found: "%" if found[0] == "%%" else path, text)

    def holds(text: str) -> bool:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, name)
            file.write_bytes(text.encode(errors="surrogateescape"))
            if sys.platform == "win32":
                words = [filled(word, str(file)) for word in split_words(line)]
            else:
                words = ["/bin/sh", "-c", filled(line, shlex.quote(str(file)))]
            try:
                return not run_program(words, seconds=seconds).exit_code
            except (ProgramTimeout, LimitExceeded):
                return False
            except OSError as error:
                raise InputError(f"--test: {words[0]} cannot be started: {error.strerror}") from None

    return holds


def as_sound_as(compiler: Compiler | None) -> Callable[[Compiler], bool]:
    """Return whether smaller source code has no new kind of warning or error.

    A read of a variable that is never set, or a missing `return`, would make a report about the wrong thing.
    """
    if not (compiler and (option := _SYNTAX_ONLY.get(compiler.family))):
        return lambda smaller: True

    def complaints(each: Compiler) -> set[str]:
        said = each.run(option, "-Wuninitialized", "-Wno-unused-command-line-argument", "-Wno-unknown-warning-option")
        return {_NAME_OR_NUMBER.sub("", message) for message in _DIAGNOSTIC.findall(said.said)}

    known = complaints(compiler)
    return lambda smaller: complaints(smaller) <= known


def _message(ending: Ending) -> str:
    found = _MESSAGE.search(ending.said)
    message = found[0] if found else ending.gist if ending.errors else ""
    return " ".join(_INCIDENTAL.sub("", _NODE.sub(r"\1\2", message)).split())


def _in_same_place(compiler: Compiler, first: Ending, blame: Blame | None) -> Callable[[Compiler, Ending], bool]:
    """One crash looks like another, and a cut may put into the input the very fault that a pass made."""
    if not isinstance(compiler, Dxopt):
        place, breaking = _place_of(compiler, first), blame.breaking if blame else None
        return lambda smaller, ending: (
            _place_of(smaller, ending) == place
            and (not breaking or getattr(smaller.verify(), "name", "") == breaking.name)
        )
    if blame and blame.place == IN_FRONT_END and first.kind is not Kind.ERROR:
        return lambda smaller, ending: smaller.run("-fcgl").kind is first.kind
    blamed = blame.blamed if blame else None
    if not blamed or (compiler.family == "dxc" and first.kind is Kind.ERROR):
        return lambda smaller, ending: True

    def is_there(smaller: Compiler, ending: Ending) -> bool:
        assert blame
        if blame.breaking or blamed.number is None:
            again = smaller.blame()
            return bool(again and again.blamed and again.blamed.name == blamed.name)
        runs = filter(None, (smaller.stopped(each) for each in smaller.passes() if each.name == blamed.name))
        return any(before.kind is Kind.SUCCESS and after.kind is not Kind.SUCCESS for before, after in runs)

    return is_there


def _place_of(compiler: Compiler, ending: Ending) -> str:
    """Return the pass that a program's stack dump names, or else the last that it begins."""
    if dumped := running_pass(ending.said):
        return dumped[0]
    passes = compiler.passes()
    return "" if not passes else "some pass" if ending.kind is Kind.ERROR else passes[-1].name
