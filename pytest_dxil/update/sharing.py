"""Finds the other tests that may read a golden or a check file, since an edit for one test must not fail another."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable

_COMMAND = re.compile(rb"(?:RUN|DEFINE):(.*)")
_WORD = re.compile(r"""[^\s"'<>|;=&]+""")
_TESTS_FOLDER = ("%S/", "%p/")


class Mentions:
    def __init__(self, tests: Iterable[str]) -> None:
        self._tests = list(tests)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        """Map the last part of each word in a RUN line to the tests and the whole words."""
        found = defaultdict(list)
        for test in self._tests:
            with contextlib.suppress(OSError), open(test, "rb") as file:
                commands = os.fsdecode(b" ".join(_COMMAND.findall(file.read())))
                for word in {test, *_WORD.findall(commands)}:
                    found[_last_part(word)].append((test, word))
        return found

    def tests_naming(self, path: str) -> set[str]:
        """A word whose folder is a substitution of the suite's own may mean any file of that name."""
        return {
            test
            for test, word in self._by_name.get(_last_part(path), ())
            if not (word == test or word.startswith(_TESTS_FOLDER)) or _resolve(test, word) == os.path.realpath(path)
        }


def _last_part(path: str) -> str:
    return re.split(r"[/\\ ]", path)[-1]


def _resolve(test: str, word: str) -> str:
    return os.path.realpath(test if word == test else os.path.join(os.path.dirname(test), word.partition("/")[2]))
