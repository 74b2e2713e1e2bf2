"""The cuts of a module in the IR of DXC, which is too old for `llvm-reduce` to read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_dxil.checks.ir import functions
from pytest_dxil.reduce import function, tables
from pytest_dxil.reduce.function import FUNCTION, INCOMING, LOCAL, TARGET, VALUE, ZERO, branch_to, replacement_note
from pytest_dxil.reduce.search import Cut, Search, Splice

_INSTRUCTION = re.compile(rf"^  (?:({LOCAL}) = )?((?!br |ret |switch |unreachable|[ \]]).*)\n", re.MULTILINE)
_BRANCH = re.compile(r"^  (?:br i1 .*|switch .*\n(?:    .*\n)*  \].*)\n", re.MULTILINE)
_CASE = re.compile(r"^    i\d+ -?\d+, label .*\n", re.MULTILINE)
_ATTACHMENT = re.compile(r", ![A-Za-z][\w.]* !\d+")
# DXC's own tables stay: a pass may assert that they are there, which a release build would not tell us.
_OPTIONAL_TABLE = re.compile(r"^!(?!dx\.(?!source\.)|pauseresume|llvm\.ident)[A-Za-z][\w.]* = .*\n", re.MULTILINE)


def mended(text: str) -> str | None:
    bodies = [function.mended(found) for found in FUNCTION.findall(text)]
    if None in bodies:
        return None
    return FUNCTION.sub(lambda _: bodies.pop(0) or "", text)


def shrink(search: Search) -> None:
    """`search` must mend its texts with `mended`."""
    search.offer(FUNCTION.sub(lambda found: function.with_names(found[0]), search.best), may_grow=True)
    before = None
    while before != search.best:
        before = search.best
        _drop(search, _uncalled(search.best))
        search.run([_branches, _instructions, _bypasses, _cases, _attachments, _optional_tables])
        for index, body in enumerate(FUNCTION.findall(search.best)):
            _merge_blocks(search, index, function.labels(body))
        _drop(search, tables.unused_names(search.best))


def _drop(search: Search, names: Sequence[str]) -> None:
    if names and not search.offer(tables.without(search.best, names)) and len(names) > 1:
        _drop(search, names[len(names) // 2 :])
        _drop(search, names[: len(names) // 2])


def _uncalled(text: str) -> list[str]:
    defined = functions(text)
    code = "\n".join(line for each in defined for line in each.body)
    return [each.name for each in defined if f"{each.name}(" not in code]


def _merge_blocks(search: Search, index: int, labels: list[str]) -> None:
    for label in labels:
        body = FUNCTION.findall(search.best)[index]
        if label in function.labels(body) and (joined := function.merged(body, label)) != body:
            search.offer(search.best.replace(body, joined))


def _deletions(matches: Iterator[re.Match[str]]) -> list[Cut]:
    return [(Splice(*found.span()),) for found in reversed([*matches])]


def _attachments(text: str) -> list[Cut]:
    return _deletions(_ATTACHMENT.finditer(text))


def _optional_tables(text: str) -> list[Cut]:
    return _deletions(_OPTIONAL_TABLE.finditer(text))


def _cases(text: str) -> list[Cut]:
    return _deletions(_CASE.finditer(text))


def _branches(text: str) -> list[Cut]:
    """A branch goes one way only. The last target comes first, since it is the one that skips an `if` or a loop."""
    return [
        (Splice(*found.span(), branch_to(target)),)
        for found in reversed([*_BRANCH.finditer(text)])
        for target in reversed(dict.fromkeys(TARGET.findall(found[0])))
    ]


def _instructions(text: str) -> list[Cut]:
    found = reversed([*_INSTRUCTION.finditer(text)])
    return [(Splice(*each.span(), replacement_note(each[1], ZERO) if each[1] else ""),) for each in found]


def _bypasses(text: str) -> list[Cut]:
    """A value gives way to one of its operands. DXC's reader refuses one of another type."""
    cuts: list[Cut] = []
    for found in _INSTRUCTION.finditer(text):
        operands = [value for value in VALUE.findall(found[2]) if value]
        if found[2].startswith("phi "):  # Only a lone operand is sure to come before all the uses.
            entries = INCOMING.findall(found[2])
            operands = [entries[0][0]] if len(entries) == 1 else []
        if found[1] and not found[2].startswith(("load ", "extract", "alloca ", "fcmp ")):
            cuts += [(Splice(*found.span(), replacement_note(found[1], each)),) for each in dict.fromkeys(operands)]
    return cuts[::-1]
