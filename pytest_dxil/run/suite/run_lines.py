"""Reads a test's RUN, REQUIRES and other directives with lit's parser, to run it or only to look at it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import lit.Test
from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.dxc_tree.old_lit import is_for_old_lit, parse_script

_KEYWORDS = rb"(?:RUN|XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES|DEFINE):"
_BRANCH_MARKS = re.compile(r"%if\b.*?%\{(?=\s|-)|%else\s*%\{|%\}|%if\b")
_SCRIPT_KEYWORDS = {
    "RUN:": TestRunner.ParserKind.COMMAND,
    "DEFINE:": TestRunner.ParserKind.DEFINE,
    "REDEFINE:": TestRunner.ParserKind.REDEFINE,
}
_IN_A_COMMENT = re.compile(rb"^[ \t]*(?:[^\w\s]{1,4}[ \t]*)?RUN:[ \t]*\S", re.MULTILINE)


class Unsupported(Exception):
    """The test does not apply here. The argument says why."""


def read_directives(test: Any, preamble: list[str]) -> list[Any]:
    """Return the script, and leave XFAIL and the like in `test`. Raises Unsupported or InputError."""
    if test.config.unsupported:
        raise Unsupported("the config marks this folder as unsupported")
    path = test.getSourcePath()
    try:
        parse = parse_script if is_for_old_lit(test.suite) else TestRunner.parseIntegratedTestScript
        parsed = parse(test, require_script=not preamble)
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
    except ValueError as error:
        raise _locate(str(error), path) from None
    except RecursionError:
        raise _locate("a condition is nested too deeply", path) from None
    except IndexError:
        raise _locate("a continued condition has nothing after it", path) from None
    if not isinstance(parsed, lit.Test.Result):
        return [*(TestRunner.buildPdbgCommand("preamble command line", command) for command in preamble), *parsed]
    if parsed.code.isFailure:
        raise _locate(parsed.output, path)
    if missing := test.getMissingRequiredFeatures():
        raise Unsupported(f"requires {', '.join(missing)}")
    if present := test.getUnsupportedFeatures():
        raise Unsupported(f"unsupported with {', '.join(present)}")
    raise Unsupported(parsed.output)


def _locate(message: str, path: str) -> InputError:
    if place := re.search(r"\nin (\S+) directive on test line (\d+)", message):
        return InputError(f"{place[1]} {message[: place.start()]}", path, int(place[2]))
    if place := re.search(r" (?:at|from) line (\d+)", message):
        return InputError(message[: place.start()], path, int(place[1]))
    with open(path, "rb") as file:
        data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return InputError("the file is saved as UTF-16, in which lit finds no RUN line: save it as UTF-8", path, 1)
    if "codec can't decode" in message:
        message = "a directive is not valid UTF-8"
        suspects = [match for match in re.finditer(_KEYWORDS + b".*", data) if not _is_utf8(match[0])]
    else:
        keyword = re.search("XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES", message)
        pattern = keyword[0].encode() if keyword else b"XFAIL|REQUIRES|UNSUPPORTED" if "condition" in message else b"^"
        suspects = list(re.finditer(pattern, data))[-1:]
    return InputError(
        message.replace(":\n", ": "), path, data.count(b"\n", 0, suspects[0].start()) + 1 if suspects else 1
    )


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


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
