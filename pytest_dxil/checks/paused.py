"""Writes the test of one pass from the IR at which its pipeline was paused, for `dxil-extract` and `dxil-opt`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from pytest_dxil import user_files
from pytest_dxil.checks.render import LIT_KEYWORDS
from pytest_dxil.errors import InputError

SOURCE_MARK = "; |"
# A colon after a word that lit or FileCheck may know, and the dot of lit's `END.`.
_DIRECTIVE = re.compile(rf"((?:{'|'.join(LIT_KEYWORDS)}|CHECK|COM)(?:[-_{{][-\w{{}}]*)?(?=:)|END(?=\.))(.)")
_SOURCES_DIRECTIVE = re.compile(r"\s*//\s*(?:RUN|EXTRACT|REQUIRES|XFAIL|UNSUPPORTED|CHECK[-\w]*):")


def paused_test(run: str, header: Sequence[str], directives: Sequence[str], ir: str, source: str = "") -> bytes:
    """Return a sealed test that gives the output of the command `run` to FileCheck.

    `header` holds whole lines, one of which is an empty seal. `source` is shown as a comment. `ir` is `defused`.
    """
    if any(re.search(r"[\r\n]", line) for line in (run, *header)):
        raise InputError("a file name or an option that holds a line break cannot be recorded in a test")
    # A shell reads past the empty quotes, so a recorded command still runs.
    head = [f"; RUN: {run} | FileCheck %s", *(_DIRECTIVE.sub(r"\1''\2", line) for line in header)]
    parts = ["\n".join(head), _as_comment(source), "\n".join(f"; {each}" for each in directives), ir]
    return user_files.sealed("\n\n".join(filter(None, parts)).rstrip() + "\n").encode(errors="surrogateescape")


def run_word(word: str) -> str:
    """Return one word of a RUN line, in which neither lit nor its shell finds anything to expand."""
    return shlex.quote(word).replace("%", "%%")


def defused(ir: str) -> str:
    """Return the same module, with nothing in its names and strings that lit or FileCheck would obey."""

    def in_string(found: re.Match[str]) -> str:
        return _DIRECTIVE.sub(lambda word: f"{word[1]}\\{ord(word[2]):02X}", found[0])

    def quoted(found: re.Match[str]) -> str:
        name = found["value"] or found["label"]
        is_hazard = name and _DIRECTIVE.search(f"{name}:" if found["label"] else name)
        return f'"{name}"' if is_hazard else found[0]

    ir = re.sub(r'"[^"\n]*"|(?<=[%@])(?P<value>[-\w$.]+)|^(?P<label>[-\w$.]+)(?=:)', quoted, ir, flags=re.MULTILINE)
    return re.sub(r'"[^"\n]*"', in_string, ir)


def _as_comment(source: str) -> str:
    """The source's own directives go, and a blank disarms any other text that lit or FileCheck would obey."""
    lines = (line for line in source.splitlines() if not _SOURCES_DIRECTIVE.match(line))
    text = _DIRECTIVE.sub(r"\1 \2", re.sub(r"\n\s*\n", "\n\n", "\n".join(lines)).strip("\n").replace("\0", ""))
    return "\n".join(f"{SOURCE_MARK} {line}".rstrip() for line in text.splitlines())
