"""Finds the tests that may read a golden or a check file, since an edit for one test must not fail another."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pytest_dxil.features.update.provenance import is_in_output_folder
from pytest_dxil.features.update.subject import Subject

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'<>|;&])+""")
_OPTION = re.compile(r"^-[A-Za-z]+?(?=[/\\]|[A-Za-z]:[/\\])|^@")


def words_in(commands: Iterable[str]) -> set[str]:
    """Return all that may be a path: each word, an option's value, and the words of a quoted command."""
    words = set()
    for quoted in _WORD.findall("\n".join(commands)):
        word = re.sub("[\"']", "", quoted)
        for part in {word, *word.split()}:
            words |= {_OPTION.sub("", part), part.partition("=")[2]}
    return words - {""}


def spellings_in(subject: Subject) -> dict[str, str]:
    """Map each absolute path in the test's commands to the file that it leads to."""
    paths = (word for word in {subject.path, *words_in(subject.commands())} if os.path.isabs(word) and "\0" not in word)
    return {path: os.path.realpath(path) for path in paths}


class Readers:
    def __init__(self, tests: Sequence[Subject]) -> None:
        self._tests = tests

    @functools.cached_property
    def _by_key(self) -> dict[str, list[Subject]]:
        found = defaultdict(list)
        for test in self._tests:
            for key in set(_keys(test)):
                found[key].append(test)
        return found

    @functools.cached_property
    def _globs(self) -> list[str]:
        return [key for key in self._by_key if "*" in key and os.path.isabs(key)]

    def of(self, path: str) -> list[Subject]:
        """`path` is a real one. A test that names its folder, or a relative path of that name, may read it too."""
        keys = [path, os.path.basename(path), *(glob for glob in self._globs if fnmatch.fnmatch(path, glob))]
        folder = os.path.dirname(path)
        in_folder = [test for test in self._by_key.get(folder, ()) if os.path.dirname(test.path) != folder]
        return [*(test for key in keys for test in self._by_key.get(key, ())), *in_folder]


def _keys(test: Subject) -> Iterator[str]:
    for word in {test.path, *words_in(test.commands())}:
        if not os.path.isabs(word):
            yield os.path.basename(word)
        elif not is_in_output_folder(word) and "\0" not in word:
            yield os.path.realpath(word)
