"""Finds which generator a file asks for, and writes its checks again."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence

from pytest_dxil.checks import ir
from pytest_dxil.update.checker import Checker
from pytest_dxil.update.document import Document, decode
from pytest_dxil.update.generated import marked, utc_options
from pytest_dxil.update.generated.blocks import Style
from pytest_dxil.update.generated.regenerate import Regeneration
from pytest_dxil.update.generated.utc import UtcStyle

_ROUNDS = 6


def regenerate(
    text: bytes,
    checkers: Sequence[Checker],
    folders: Sequence[str],
    find_generator: marked.FindGenerator,
    *,
    afresh: bool = False,
) -> bytes | None:
    """Return the file with its generated checks up to date, or None if we generate none of those that fail.

    With `afresh`, checks that pass are written again too. The caller verifies the result.
    """
    document = Document(text)
    usable = [checker for checker in checkers if not checker.failed_source]
    if marker := marked.find_marker(document.lines):
        if not marker.has_version:
            document.replace(marker.index, f"{document.lines[marker.index].rstrip()} version={marked.VERSION}")
        style = marked.MarkedStyle(document.lines, marker, find_generator)
        return Regeneration(document.to_bytes(), style, usable, folders).result()
    if any(map(utc_options.HEADER.search, document.lines[:1])):
        utc = UtcStyle(document.lines)
        generated = _read_the_tool(usable, utc.options.tool)
        if afresh and generated:
            return Regeneration(text, utc, generated, folders).result()
        if any(checker.mismatches(text) for checker in generated):
            return _regenerate_failing_functions(text, utc, generated, folders)
    return None


def _regenerate_failing_functions(
    text: bytes, style: Style, checkers: Sequence[Checker], folders: Sequence[str]
) -> bytes:
    """FileCheck stops at a missing label, and variables cross functions, so more may fail than it first reports."""
    suspects = {mismatch.line for checker in checkers for mismatch in checker.mismatches(text)}
    for _ in range(_ROUNDS):
        result = Regeneration(text, style, checkers, folders).result(suspects)
        failing = {mismatch.line for checker in checkers for mismatch in checker.mismatches(result)}
        if not failing:
            return result
        matcher = difflib.SequenceMatcher(None, Document(text).lines, Document(result).lines)
        blocks = matcher.get_matching_blocks()
        more = {old + line - new for old, new, size in blocks for line in failing if new < line <= new + size}
        if more <= suspects:
            break
        suspects |= more
    return Regeneration(text, style, checkers, folders).result()


def _read_the_tool(checkers: Sequence[Checker], tool: str) -> list[Checker]:
    """LLVM's script writes checks only for RUN lines that pipe its tool into FileCheck."""
    with_ir = [checker for checker in checkers if ir.functions(decode(checker.output))]
    of_tool = [checker for checker in checkers if re.fullmatch(rf"{re.escape(tool)}(-\d+)?", checker.producer)]
    return [checker for checker in with_ir if checker in of_tool] if of_tool else with_ir
