"""Tells how a line of output differs from the one that a check stood for."""

from __future__ import annotations

import difflib
import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


class Kind(enum.IntEnum):
    """From the surest sign that it is still the same instruction to the least."""

    FLAG = 0
    ALIGNMENT = 1
    REGISTER = 2
    NUMBER = 3
    """A constant, the width of a type, or the number of a value."""
    WORD = 4
    OTHER = 5


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    old: str
    new: str
    is_value: bool = False
    """It is the number of a value, as in `%3`."""
    is_guess: bool = False
    """It is a word that stands where flags do, but none that we know."""

    def __str__(self) -> str:
        if self.old and self.new:
            return f"`{self.old}` became `{self.new}`"
        return f"`{self.old}` is gone" if self.old else f"`{self.new}` is new"


# They promise something of the operands or choose a convention. `volatile` and `atomic` change what is done.
_FLAG = (
    r"nuw|nsw|nusw|exact|inbounds|disjoint|nneg|samesign|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
    r"|fastcc|coldcc|ccc|tail|dso_local|(?:local_)?unnamed_addr|noundef|nonnull|noalias|nocapture|nofree|nounwind"
    r"|readonly|readnone|writeonly|writable|returned|immarg|dead_on_return|dead_on_unwind"
    r"|(?:captures|range|nofpclass|dereferenceable|dereferenceable_or_null|initializes)\((?:[^()]|\([^()]*\))*\)"
)
_NUMBER = r"-?(?:0x[0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_ATOM = re.compile(rf"(?:{_FLAG})(?!\w)|(?:, )?align \d+|{_NUMBER}(?!\w)|\w+|\S")
_SIZED = re.compile(r"[iu]\d+|b?f(?:16|32|64)|v\d+[if]\d+|[rxwvqds]\d+|[xyz]mm\d+")
_X86_REGISTER = re.compile(r"[re]?(?:[a-d]x|[sd]i|bp)|[a-d][lh]|[sd]il|r\d+[dwb]?")
_IN_SYMBOL = re.compile(r'@"?[\w.$?\\]*$')
_IR_LINE = re.compile(r'\s*(?:%\S+ = \w|(?:define|declare|attributes|call|tail|store) )[^";]*$')
_DXIL_OPCODE = re.compile(r"dx\.op\.[^(]*\(i32 $")


def changes_between(old: str, new: str) -> list[Change]:
    before, after = list(_ATOM.finditer(old)), list(_ATOM.finditer(new))
    return [
        change
        for gone, come in _differences(before, after)
        for change in _classify(gone, come, new[: come[0].start()] if come else "")
    ]


def _differences(
    before: Sequence[re.Match[str]], after: Sequence[re.Match[str]]
) -> Iterator[tuple[Sequence[re.Match[str]], Sequence[re.Match[str]]]]:
    old, new = ([atom[0] for atom in atoms] for atoms in (before, after))
    if len(old) == len(new) and sum(map(str.__ne__, old, new)) <= 2:  # difflib would slide along equal operands.
        yield from (([a], [b]) for a, b in zip(before, after, strict=True) if a[0] != b[0])
        return
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield before[i:j], after[k:m]


def _classify(gone: Sequence[re.Match[str]], come: Sequence[re.Match[str]], lead: str) -> Iterator[Change]:
    old, new = (atoms[0].string[atoms[0].start() : atoms[-1].end()] if atoms else "" for atoms in (gone, come))
    texts = [atom[0] for atom in (*gone, *come)]
    if come and all(re.fullmatch(_FLAG, text) for text in texts):
        yield Change(Kind.FLAG, old, new)
    elif not gone and len(come) == 1 and _is_in_a_flags_place(come[0]):
        yield Change(Kind.FLAG, old, new, is_guess=True)
    elif come and all("align " in text for text in texts):
        yield Change(Kind.ALIGNMENT, old, new)
    elif len(gone) == len(come) == 1:
        yield Change(_kind_of_swap(old, new, lead), old, new, lead.endswith("%") and (old + new).isdecimal())
    elif len(gone) == len(come):
        for a, b in zip(gone, come, strict=True):
            yield from _classify([a], [b], b.string[: b.start()])
    else:
        yield Change(Kind.OTHER, old, new)


def _is_in_a_flags_place(word: re.Match[str]) -> bool:
    before, after = word.string[: word.start()], word.string[word.end() :]
    is_bare = bool(re.fullmatch("[a-z_]{3,}", word[0])) and before.endswith(" ") and after.startswith(" ")
    return is_bare and bool(_IR_LINE.match(before))


def _kind_of_swap(old: str, new: str, lead: str) -> Kind:
    if _DXIL_OPCODE.search(lead) or (lead.endswith("(i32 ") and "dx.op" in lead):
        return Kind.OTHER
    if lead.endswith("%") and _X86_REGISTER.fullmatch(old) and _X86_REGISTER.fullmatch(new):
        return Kind.REGISTER
    if re.sub(r"\d+", "0", old) == re.sub(r"\d+", "0", new) or all(re.fullmatch(_NUMBER, each) for each in (old, new)):
        is_number = re.fullmatch(_NUMBER, new) or _SIZED.fullmatch(new)
        return Kind.NUMBER if is_number and not _IN_SYMBOL.search(lead) else Kind.OTHER
    return Kind.WORD if old.isidentifier() and new.isidentifier() else Kind.OTHER


def operation_of(line: str) -> str:
    """Return what lines that do the same thing have in common: the opcode, and the callee if there is one."""
    words = re.sub(rf"^\s*\S+ = |\b(?:{_FLAG})(?!\w)", "", line).split()
    callee = re.search(r'@"?[\w$?\\]+(?:\.[a-zA-Z_]\w*[a-zA-Z_](?!\w))*(?=[^ ]*\()', line)
    return " ".join([*words[:1], *([callee[0]] if callee else [])])
