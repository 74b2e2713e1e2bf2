"""The one guard: every edit passes here, whoever proposed it, and is safe, a judgement or never allowed.

A judgement is a draft with doubts. What is never allowed raises InputError.
"""

from __future__ import annotations

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Sequence

from pytest_dxil.checks.render import LIT_KEYWORDS
from pytest_dxil.errors import InputError
from pytest_dxil.features.update import provenance
from pytest_dxil.features.update.comparison import Comparison
from pytest_dxil.features.update.document import Document, decode, encode
from pytest_dxil.features.update.draft import Draft, read_if_present
from pytest_dxil.features.update.edit import Doubt
from pytest_dxil.system.exit_codes import crash_report_in

_OPT_OUT = re.compile(rb"(?:\A.*|^\W*)NOTE: Do not autogenerate", re.MULTILINE)
_LIT_DIRECTIVE = re.compile(rf"(?:{'|'.join(LIT_KEYWORDS)}):")
_DIAGNOSTIC = re.compile(
    r"(?:^|: )\s*(?:(?:fatal |LLVM )?(?:error|Error|ERROR|warning)(?: ?\[?[A-Z]+\d+\]?)?: *\S|Validation failed)"
    r"|\w-(?:error|warning|note|remark)(?:-re)?\b[^{]*\{\{"
)


def check_output(comparison: Comparison, is_made: provenance.IsMade) -> None:
    """For a FileCheck or `diff` whose expectations are about to follow its input."""
    if source := provenance.source_among(comparison.history, lambda step: step.crash, is_made):
        cause = provenance.describe_failure(source)
    elif report := next(filter(None, map(crash_report_in, comparison.outputs(is_made))), None):
        cause = f"the output has `{report}`, and a crash or an error never becomes an expectation"
    elif not all(decode(output).strip(" \t\r\n\f\0\ufeff") for output in comparison.outputs(is_made)):
        cause = "the output is empty or blank, which is more often a fault than a result"
    else:
        return
    raise InputError(cause, comparison.test, comparison.line)


def check_file(path: str) -> None:
    """Refuse a file that its owner has marked as not to be edited."""
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise InputError("it is not a plain file, so it is left alone", path)
    if not (os.stat(path).st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InputError("it is read-only, so it is left alone", path)
    if _OPT_OUT.search(read_if_present(path) or b""):
        raise InputError("it says `NOTE: Do not autogenerate`, so it is left alone", path)


def check_draft(draft: Draft, is_users: Callable[[str], bool], folders: Sequence[str]) -> None:
    """Add the doubts that any finished edit may raise. `folders` are those of this machine."""
    for path, new in draft.changes.items():
        old = draft.originals[path] or b""
        if not is_users(path):
            raise InputError("it is made by the test or is outside the suite, so it is left alone", path)
        check_file(path)
        if old.strip() and not new.strip():
            raise InputError("the edit would leave it blank", path)
        if any(encode(folder) in new and encode(folder) not in old for folder in folders):
            raise InputError("the new text has a path of this machine, so it would fail on any other", path)
        before, after = _lines(old), _lines(new)
        if report := crash_report_in(encode("\n".join(after - before))):
            raise InputError(f"the new text has `{report}`, and a crash never becomes an expectation", path)
        if path not in draft.goldens:
            if _script(old) != _script(new) and path not in draft.by_config:
                raise InputError("the new text would add or change a line that lit obeys, such as a RUN line", path)
            if lost := next((line for line in before - after if "-NOT:" in line), None):
                raise InputError(f"the new text would lose `{lost}`", path)
        if not any(doubt.path == path for doubt in draft.doubts):
            draft.doubts += _diagnostics_that_come_or_go(path, before, after)


def _lines(data: bytes) -> Counter[str]:
    """A script may indent a line anew."""
    return Counter(" ".join(line.split()) for line in Document(data).lines)


def _script(data: bytes) -> list[list[str]]:
    lines = []
    for line in Document(data).lines:
        if _LIT_DIRECTIVE.search(line):
            lines.append(line.split())
        elif line.rstrip().endswith("END."):
            break
    return lines


def _diagnostics_that_come_or_go(path: str, before: Counter[str], after: Counter[str]) -> list[Doubt]:
    gone, come = (
        [line for line in lines.elements() for _ in _DIAGNOSTIC.findall(line)]
        for lines in (before - after, after - before)
    )
    if len(come) > len(gone):
        return [Doubt(f"a diagnostic appears: `{come[-1][:200]}`", path=path)]
    return [Doubt(f"a diagnostic is gone: `{gone[-1][:200]}`", path=path)] if len(gone) > len(come) else []
