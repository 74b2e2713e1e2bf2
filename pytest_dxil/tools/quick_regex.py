"""Compiles a flat regular expression many times faster than `re.compile`, to the same program.

Compiling one pattern for each CHECK line is most of the time of the `filecheck` package. Nearly all of them are a row
of characters, classes and repeats. The program for such a row is the programs of its atoms, one after the other.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import re
import sys
from typing import Any

# A class has no bracket, and none of the doubled signs that `re` warns about.
_ATOM = re.compile(
    r"""(?: [^\\()[\]{}|*+?^$] | \\[^0-9A-Za-z] | \\[dDsSwWnt] | \[\^?(?:[\w %.:]|\\[dswntv]|(?<=\w)-(?=\w))+\] )
        (?: [*+?]\?? )?""",
    re.VERBOSE | re.ASCII,
)
_FLAGS = re.MULTILINE | re.UNICODE
_SAMPLE = r"\n?[^\n]*a\.[ \t\v]+.*?b"


def quick_compile(pattern: str, flags: int = 0) -> re.Pattern[str]:
    atoms = _ATOM.findall(pattern)
    if flags != re.MULTILINE or sum(map(len, atoms)) != len(pattern) or not _is_sound():
        return re.compile(pattern, flags)
    return _assemble(pattern, atoms)


def _assemble(pattern: str, atoms: list[str]) -> re.Pattern[str]:
    success = _program("")[-1]
    code = [*itertools.chain.from_iterable(map(_body, atoms)), success]
    compiled: re.Pattern[str] = _compiler()._sre.compile(pattern, int(_FLAGS), code, 0, {}, (None,))
    return compiled


@functools.cache
def _compiler() -> Any:
    return importlib.import_module("re._compiler" if sys.version_info >= (3, 11) else "sre_compile")


def _program(pattern: str) -> list[int]:
    parser = getattr(_compiler(), "_parser", None) or _compiler().sre_parse
    return list(map(int, _compiler()._code(parser.parse(pattern, int(_FLAGS)), int(_FLAGS))))


@functools.lru_cache(maxsize=4096)
def _body(pattern: str) -> list[int]:
    """The program without its last instruction, and without its header, which only has hints for searching."""
    program = _program(pattern)
    return program[1 + program[1] : -1]


@functools.cache
def _is_sound() -> bool:
    """These parts of `re` are private, so check that this Python's still work in the way that we rely on."""
    try:
        atoms = _ATOM.findall(_SAMPLE)
        match = _assemble(_SAMPLE, atoms).search("\n a. b b")
        return bool(match and match.span() == (0, 6)) and _body(_SAMPLE) == [op for at in atoms for op in _body(at)]
    except Exception:
        return False
