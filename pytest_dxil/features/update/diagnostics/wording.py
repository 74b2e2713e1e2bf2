"""Finds the stretch of a new message that stands where an author's quotation of the old one stood."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

_ENOUGH_WORDS = 1 / 3
_MOST_WORDS = 0.6
_NAME = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\w*\d\w*""")
_ENOUGH_LETTERS = 0.6
_FILLERS = frozenset(["a", "an", "the", "of", "to", "in", "is", "be", "for", "with", "and", "or"])


class Quotation(NamedTuple):
    text: str
    likeness: float
    is_rewording: bool
    """Otherwise the two have so little in common that it is more likely another diagnostic."""
    is_close: bool = False
    """Most words stay, and so does each number and quoted name."""


def _bare(word: str) -> str:
    return re.sub(r"^\W+|\W+$", "", word).lower() or word


def requoted(old: str, message: str, folders: Sequence[str] = ()) -> Quotation:
    """Quote as much of `message` as `old` did of the message before, and never a path of this machine."""
    words = list(re.finditer(r"\S+", message))
    before, after = [_bare(word) for word in old.split()], [_bare(word[0]) for word in words]
    if not (before and after):
        return Quotation(_without_paths(message, folders), 0, False)
    blocks = difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()[:-1]
    blocks = [each for each in blocks if not _FILLERS.issuperset(before[each.a : each.a + each.size])]
    if blocks:
        start = max(blocks[0].b - blocks[0].a, 0)
        end = min(blocks[-1].b + len(before) - blocks[-1].a, len(after))
    else:
        starts = range(max(len(after) - len(before), 0) + 1)
        start = max(starts, key=lambda at: _ratio(before, after[at : at + len(before)]))
        end = min(start + len(before), len(after))
    letters = _ratio(before, after[start:end])
    telling = [word for word in before if word not in _FILLERS] or before
    kept = sum(word in after for word in telling) / len(telling)
    is_rewording = kept >= _ENOUGH_WORDS or letters >= _ENOUGH_LETTERS
    if not is_rewording:
        start, end = 0, len(after)
    # A part of the old quotation would pass on the old message too.
    while message[words[start].start() : words[end - 1].end()] in old and end - start < len(after):
        start, end = (start, end + 1) if end < len(after) else (start - 1, end)
    text = _without_paths(message[words[start].start() : words[end - 1].end()], folders)
    if text[-1:] in ",;" and not old.endswith(text[-1:]) and text[:-1] not in old:
        text = text[:-1]
    has_its_names = all(name in message for name in _NAME.findall(old))
    return Quotation(text, kept + letters, is_rewording and bool(text), kept >= _MOST_WORDS and has_its_names)


def _without_paths(text: str, folders: Sequence[str]) -> str:
    paths = [re.escape(folder) for folder in folders if folder in text]
    return max(re.split(rf"\S*(?:{'|'.join(paths)})\S*", text), key=len).strip() if paths else text


def _ratio(old: Sequence[str], new: Sequence[str]) -> float:
    return difflib.SequenceMatcher(None, " ".join(old), " ".join(new), autojunk=False).ratio()
