"""Prepares two outputs for `trace`'s diff, in which a value that only got another number is the same value."""

from __future__ import annotations

import re

from pytest_dxil.checks.ir_diff import Diff
from pytest_dxil.checks.read import Language, Output

_DEFINE = re.compile(r"^define .*\{(?: *;.*)?$", re.MULTILINE)
_FUNCTION = re.compile(r"^(define .*\{\n)((?:(?!\}|define ).*\n)+)\}", re.MULTILINE)
_REFERENCE = re.compile(r"[!#]\d")


def is_ir(text: str) -> bool:
    return "define " in text and _DEFINE.search(text) is not None


def diff_of(old: list[str], new: list[str], as_ir: bool) -> Diff:
    if as_ir:
        old, new = _without_same_bodies(old, new)
    language = Language.LLVM if as_ir else Language.TEXT
    return Diff(Output(old, language), Output(new, language))


def _without_same_bodies(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Most of a diff's cost is in reading lines, and most functions have not changed.

    One that refers to metadata or attributes stays, since their numbers may stand for other things on each side.
    """
    texts = "\n".join(old), "\n".join(new)
    same = set(_FUNCTION.findall(texts[0])).intersection(_FUNCTION.findall(texts[1]))
    same = {(header, body) for header, body in same if not _REFERENCE.search(body)}

    def shortened(found: re.Match[str]) -> str:
        return f"{found[1]}  ; the same in both\n}}" if found.groups() in same else found[0]

    return _FUNCTION.sub(shortened, texts[0]).split("\n"), _FUNCTION.sub(shortened, texts[1]).split("\n")
