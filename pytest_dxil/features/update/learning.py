"""Learns a rename from the tests that have the old word, once for the whole run.

One test cannot tell a renamed word from another operation in its place. Several can, if they all show the same new
word and no output has the old one any more.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.features.update.edit import Rename
from pytest_dxil.features.update.ledger import Ledger
from pytest_dxil.features.update.subject import Subject

WITNESSES_NEEDED = 3
WITNESSES_ASKED = 8
TESTS_SEARCHED = 2000
"""The nearest ones, for witnesses; and as many files of a folder, for a word that is not new."""


class Testimony(NamedTuple):
    renames: set[Rename]
    output: bytes


class Learner:
    def __init__(self, ledger: Ledger, tests: Sequence[Subject], ask: Callable[[Subject], Testimony]) -> None:
        self._ledger = ledger
        self._tests = tests
        self._ask = functools.lru_cache(maxsize=64)(ask)
        self._text = functools.lru_cache(maxsize=2 * TESTS_SEARCHED)(ledger.before_the_run)

    def is_established(self, subject: Subject, word: str) -> bool:
        """Whether a test beside this one had the word before the run."""
        folder, suffix = os.path.dirname(subject.path), os.path.splitext(subject.path)[1]
        names = sorted(name for name in os.listdir(folder) if name.endswith(suffix))[:TESTS_SEARCHED]
        return any(_has(self._text(os.path.join(folder, name)), word) for name in names)

    def new_name_of(self, word: str, asker: Subject) -> str:
        """Return "" unless it is a rename."""
        if (known := self._ledger.new_name_of(word)) is None:
            known = self._agreed_name(word, self._witnesses(word, asker))
            self._ledger.learn(word, known := self._ledger.new_name_of(word) or known)
        return known

    def _witnesses(self, word: str, asker: Subject) -> list[Subject]:
        folders = [f"{folder}{os.sep}" for folder in Path(asker.path).parents]
        nearest = sorted(self._tests, key=lambda test: -sum(map(test.path.startswith, folders)))
        return [test for test in nearest[:TESTS_SEARCHED] if _has(self._text(test.path), word)][:WITNESSES_ASKED]

    def _agreed_name(self, word: str, witnesses: Sequence[Subject]) -> str:
        names = []
        for witness in witnesses if len(witnesses) >= WITNESSES_NEEDED else ():
            testimony = self._ask(witness)
            names += _new_names(word, testimony.renames)
            if _has(testimony.output, word) or len(set(names)) > 1:
                return ""
        return names[0] if len(names) >= WITNESSES_NEEDED else ""


def _new_names(word: str, renames: Iterable[Rename]) -> list[str]:
    return [rename.new for rename in renames if rename.old == word]


def _has(text: bytes, word: str) -> bool:
    wanted = word.encode()
    return wanted in text and bool(re.search(rb"\b%b\b" % re.escape(wanted), text))
