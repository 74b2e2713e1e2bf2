"""The text of the test that a paused pipeline writes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence

from pytest_dxil import user_files
from pytest_dxil.checks.render import LIT_KEYWORDS
from pytest_dxil.checks.telling import thorough_checks
from pytest_dxil.errors import InputError
from pytest_dxil.llvm.errors import LlvmError

FORMAT_VERSION = 1


def render_test(before: str, after: str, tested: str, ran: str, remaining: str, loads: Sequence[str]) -> str:
    """Check each function or line that is new in `after`, and that what the pass deleted is gone."""
    prefix = _unused_prefix("CHECK", before + after + ran + remaining)
    directives = thorough_checks(before, after, prefix)
    if directives is None:
        raise LlvmError(f"no CHECK lines were found that tell whether '{tested}' ran")
    tool = " ".join(["dxil-opt", *map(_load_flag, loads), "-S"])
    flag = f" --check-prefix={prefix}" * (prefix != "CHECK")
    runs = [f"; RUN: {tool} -passes={_quote(tested)} < %s | FileCheck %s{flag}"]
    if any(f"{keyword}:" in before for keyword in LIT_KEYWORDS):
        runs.append("; END.")  # lit would obey a keyword in a string of the IR.
    notes = [
        f"; Paused by dxil-opt (test format {FORMAT_VERSION}) after: {ran or 'no pass'}",
        f"; To resume: {tool} -passes={_quote(remaining)} < %s",
        user_files.empty_seal("dxil-opt"),
    ]
    text = "\n".join([*runs, *notes, "", *(f"; {directive}" for directive in directives), "", before])
    return user_files.sealed(text.rstrip() + "\n")


def read_replaceable(path: str | os.PathLike[str], *, force: bool) -> bytes:
    """Refuse to write over a file that is not a paused test as we wrote it, such as the input."""
    try:
        return user_files.read_replaceable(path, "dxil-opt", force=force)
    except InputError as error:
        raise LlvmError(error.cause, error.path, error.line) from None


def _unused_prefix(prefix: str, text: str) -> str:
    while re.search(rf"{prefix}[-:{{]", text):
        prefix += "X"
    return prefix


def _load_flag(load: str) -> str:
    return f"-load-passes={'%S/' if load.endswith('.py') else ''}{_quote(load)}"


def _quote(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")
