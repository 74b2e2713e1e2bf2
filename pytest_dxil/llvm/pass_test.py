"""The text of the test that a paused pipeline writes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil.checks.render import LIT_KEYWORDS, escape
from pytest_dxil.llvm.errors import LlvmError

FORMAT_VERSION = 1
_ENTITY = re.compile(r"^define .*\n(?:.*\n)*?}$|^[^;\n].*", re.MULTILINE)
_GLOBAL_NAME = re.compile(r'(?:define |declare )?[^@]*(@(?:"[^"]*"|[-\w$.]+))')


def render_test(before: str, after: str, tested: str, ran: str, remaining: str, loads: Sequence[str]) -> str:
    """Check each function or line that is new in `after`, and that what the pass deleted is gone."""
    old, new = _ENTITY.findall(before), _ENTITY.findall(after)
    known = set(old)
    changed = [entity for entity in new if entity not in known]
    gone = _deleted(old, new, only_globals=bool(changed))
    if not changed and not gone:  # Only the order differs.
        changed = new
    tool = " ".join(["dxil-opt", *map(_load_flag, loads), "-S"])
    runs, checks = [], []
    for word, entities in ("CHECK", changed), ("GONE", gone):
        if entities:
            prefix = _unused_prefix(word, before + after + ran + remaining)
            flags = "--match-full-lines" + ("" if prefix == "CHECK" else f" --check-prefix={prefix}")
            runs.append(f"; RUN: {tool} -passes={_quote(tested)} < %s | FileCheck %s {flags}")
            for entity in entities:
                checks += [*_checks(prefix, entity), ""] if entities is changed else [_absence(prefix, entity)]
    if any(f"{keyword}:" in before for keyword in LIT_KEYWORDS):
        runs.append("; END.")  # lit would obey a keyword in a string of the IR.
    notes = [
        f"; Paused by dxil-opt (test format {FORMAT_VERSION}) after: {ran or 'no pass'}",
        f"; To resume: {tool} -passes={_quote(remaining)} < %s",
    ]
    return "\n".join([*runs, *notes, "", *checks]).rstrip("\n") + f"\n\n{before}"


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuse to write over a file that is not a paused test of ours, such as the input."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    version = re.search(rb"^; Paused by dxil-opt \(test format (\d+)\)", Path(path).read_bytes(), re.MULTILINE)
    if not version or int(version[1]) > FORMAT_VERSION:
        what = f"has test format {int(version[1])}, from a newer pytest-dxil" if version else "is not a paused test"
        raise LlvmError(f"this file {what}: -f or force=True replaces it", path)


def _deleted(old: list[str], new: list[str], *, only_globals: bool) -> list[str]:
    """Return first lines. With `only_globals`, leave out what only got another text or number."""
    old, new = ([entity.partition("\n")[0] for entity in entities] for entities in (old, new))
    identity = _global_name if only_globals else str
    kept = {"", *map(identity, new)}
    return [line for line in old if identity(line) not in kept]


def _global_name(line: str) -> str:
    name = _GLOBAL_NAME.match(line) if line.startswith(("define ", "declare ", "@")) else None
    return name[1] if name else ""


def _checks(prefix: str, entity: str) -> list[str]:
    first, *rest = (escape(line, [prefix]) for line in entity.split("\n"))
    return [
        f"; {prefix}:      {first}",
        *(f"; {prefix}-NEXT: {line}" if line else f"; {prefix}-EMPTY:" for line in rest),
    ]


def _absence(prefix: str, line: str) -> str:
    return f"; {prefix}-NOT: {{{{^}}}}{escape(line, [prefix], '{{')}{{{{$}}}}"


def _unused_prefix(prefix: str, text: str) -> str:
    while re.search(rf"{prefix}[-:{{]", text):
        prefix += "X"
    return prefix


def _load_flag(load: str) -> str:
    return f"-load-passes={'%S/' if load.endswith('.py') else ''}{_quote(load)}"


def _quote(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")
