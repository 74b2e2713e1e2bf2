"""Finds the tests that may read a golden or a check file, since an edit for one test must not fail another."""

from __future__ import annotations

import fnmatch
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Test
from pytest_dxil.features.update.comparisons import comparisons_in
from pytest_dxil.features.update.edits import digest
from pytest_dxil.run.copies import paths_in
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Transcript


class Sharing(NamedTuple):
    readers: list[str]
    """The other tests that read the files, and pass with the edit."""
    is_contested: bool
    """Another test fails on the same golden or the same checks, so it may want other text there."""


class _Index:
    def __init__(self, tests: Iterable[Test]) -> None:
        self._by_key: dict[str, list[Test]] = defaultdict(list)
        for test in tests:
            outline = test.outline()
            words = {test.path, *paths_in(line.text for line in (outline.commands if outline else ()))}
            for key in {os.path.realpath(word) if os.path.isabs(word) else os.path.basename(word) for word in words}:
                self._by_key[key].append(test)
        self._globs = [key for key in self._by_key if "*" in key and os.path.isabs(key)]

    def readers_of(self, path: str) -> list[Test]:
        """Return the tests that name this real path, its folder, or a relative path of that name."""
        keys = [path, os.path.basename(path), *(glob for glob in self._globs if fnmatch.fnmatch(path, glob))]
        folder = os.path.dirname(path)
        in_folder = [test for test in self._by_key.get(folder, ()) if os.path.dirname(test.path) != folder]
        return [*(test for key in keys for test in self._by_key.get(key, ())), *in_folder]


class Readers:
    def __init__(self, collected: Callable[[], Sequence[Test]]) -> None:
        self._collected = collected
        self._indices: dict[str, _Index] = {}
        self._failures: dict[tuple[str, ...], set[tuple[str, str]] | None] = {}

    def check(self, test: Test, run: Transcript, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Sharing:
        """Raise InputError if another test passes with the `old` files and not with the `new`. `run` is this test's."""
        others = {each.name: each for path in new for each in self._of(test, path) if each.name != test.name}
        ours, passing, is_contested = _failed_checks(run), [], False
        for name, other in others.items():
            if (failed := self._failure_of(other, new)) is None:
                passing.append(name)
            elif self._failure_of(other, old) is None:
                raise InputError(f"the edit would make {name} fail, which reads the same file")
            else:
                is_contested |= not ours.isdisjoint(failed)
        return Sharing(passing, is_contested)

    def _of(self, test: Test, path: str) -> list[Test]:
        """Return a file's readers. Unless it is the test itself, also those that this run has not collected."""
        if "" not in self._indices:
            self._indices[""] = _Index(self._collected())
        if path == os.path.realpath(test.path):
            return self._indices[""].readers_of(path)
        if (suite := test.roots[0]) not in self._indices:
            collected = {each.path for each in self._collected()}
            self._indices[suite] = _Index(each for each in test.tests_of_suite() if each.path not in collected)
        return self._indices[""].readers_of(path) + self._indices[suite].readers_of(path)

    def _failure_of(self, test: Test, files: Mapping[str, bytes]) -> set[tuple[str, str]] | None:
        """Return None if it does not fail. Many tests may propose the same golden, so the answer is kept."""
        key = (test.name, *files, *map(digest, files.values()))
        if key not in self._failures:
            run = test.run(Variant(files=files))
            self._failures[key] = _failed_checks(run) if run.verdict.is_failure else None
        return self._failures[key]


def _failed_checks(run: Transcript) -> set[tuple[str, str]]:
    """Return the files of the comparisons that fail, each with a prefix of FileCheck's, or with none for `diff`."""
    found = set()
    for each in (each for each in comparisons_in(run) if each.step.exit_code):
        if each.check_file:
            found |= {(each.check_file.path, prefix) for prefix in each.checker.prefixes}
        else:
            found |= {(os.path.realpath(path), "") for path in each.step.named_files() if os.path.isfile(path)}
    return found
