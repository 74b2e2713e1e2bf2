"""A collector for each GoogleTest binary, and an item for each of its cases."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.plugin.items import Home, LitItem
from pytest_dxil.process import observe
from pytest_dxil.run.suite.gtest import program as gtest
from pytest_dxil.run.suite.gtest.batches import Batches
from pytest_dxil.run.suite.gtest.blame import run_cases
from pytest_dxil.run.suite.gtest.output import CaseResult, Results
from pytest_dxil.run.suite.gtest.program import Abilities, Program
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.transcript import Transcript, Verdict

_SELECTED = pytest.StashKey[dict[str, list["CaseItem"]]]()
_MARKS_THAT_MAY_NOT_RUN = ("skip", "skipif", "xfail")
_UNLISTED = "failed_to_discover_tests_from_gtest"  # lit's name for it.


def collect(directory: pytest.Directory, home: Home, files: Sequence[str]) -> list[Binary]:
    assert home.folder
    names = gtest.select_binaries(home.folder, files)
    if names:
        _batch_size(directory.config)  # A bad value must stop the run, not fail each case.
    return [
        Binary.from_parent(directory, path=home.path / name, nodeid=home.id_prefix + name, home=home) for name in names
    ]


class Binary(pytest.File):
    def __init__(self, *, home: Home, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.home = home
        self.key = f"{self.nodeid}{home.id_suffix}"
        assert home.folder
        self.folder = home.folder
        self.lit_name = f"{self.folder.suite.config.name} :: {gtest.place_of(self.folder, self.path.name)}"
        self._cases: list[str] = []
        self._abilities = Abilities()

    def collect(self) -> Iterator[CaseItem]:
        try:
            self._cases, self._abilities = gtest.list_cases(self._program({}))
            for case in self._cases:
                yield self._item(case)
        except InputError as error:
            yield self._item(_UNLISTED, error)
        except OSError as error:  # Such as a temporary folder that is full.
            yield self._item(_UNLISTED, InputError(f"cannot list its cases: {error}", self.path))

    def result_of(self, item: CaseItem) -> CaseResult:
        run = functools.partial(self._run, item.environment_changes())
        return self._batches.take(item.case, run) or run([item.case])[item.case]

    def _item(self, case: str, error: InputError | None = None) -> CaseItem:
        nodeid = f"{self.nodeid}::{case}{self.home.id_suffix}"
        return CaseItem.from_parent(self, name=case, path=self.path, nodeid=nodeid, error=error)

    def _program(self, changes: Mapping[str, str | None]) -> Program:
        runtime, config = self.home.runtime, self.folder.config
        seconds, cwd = runtime.runner.timeout_of(config), str(self.config.invocation_params.dir)
        changes = {**runtime.runner.temporary_variables, **changes}
        return gtest.program_of(str(self.path), config, runtime.launcher, seconds, cwd, changes, self._abilities)

    def _run(self, changes: Mapping[str, str | None], cases: Sequence[str]) -> Results:
        with self.home.runtime.runner.turn_in_group(gtest.as_lit_test(self.folder, self.path.name)):
            return run_cases(self._program(changes), cases)

    @functools.cached_property
    def _batches(self) -> Batches:
        config, runtime = self.config, self.home.runtime
        if _SELECTED not in config.stash:
            selected = config.stash[_SELECTED] = {}
            for item in self.session.items:
                if isinstance(item, CaseItem):
                    selected.setdefault(item.binary.key, []).append(item)
        sharing = {item.case for item in config.stash[_SELECTED].get(self.key, ()) if item.may_share}
        cases = [case for case in self._cases if case in sharing and self._abilities.writes_json]
        given = getattr(config, "workerinput", {})
        workers = given.get("workercount", 1)
        is_whole = not runtime.suites.settings.gtest_sharding
        size = max(len(cases), 1) if is_whole else _batch_size(config)
        if workers == 1 or given.get("lit_dist") == "each":
            return Batches(self.key, cases, size, 1, None)
        # No worker knows which cases it will be dealt, and a result holds only for workers like the one that got it.
        are_alike = _are_alike_and_local(config.getoption("tx"))
        return Batches(self.key, cases if are_alike else [], size, 1 if is_whole else workers, runtime.shared_folder)


class CaseItem(LitItem):
    def __init__(self, *, parent: Binary, error: InputError | None, **kwargs: Any) -> None:
        super().__init__(parent=parent, **kwargs)
        self.binary, self.case, self._error = parent, self.name, error
        self.stands_for_unlisted_tests = error is not None

    def run(self, variant: Variant = NORMAL) -> Transcript:
        path = str(self.path)
        if self._error:
            return Transcript(path, Verdict.FAIL, error=self._error)
        try:
            result = self.binary.result_of(self)
        except InputError as error:
            return Transcript(path, Verdict.UNRESOLVED, error=error)
        return result.as_transcript(path, bool(self.expect_failure))

    @property
    def may_share(self) -> bool:
        """Whether it may run before its turn. A mark or a fixture of its own could stop or change its run."""
        definitions = self.fixture_info().name2fixturedefs.values()
        return not (
            self.is_repeated
            or observe.current is not None  # Each case has a footprint of its own.
            or self.is_unsupported
            or any(mark.name in _MARKS_THAT_MAY_NOT_RUN for mark in self.iter_markers())
            or any(chain[-1].scope in ("function", "class") for chain in definitions if chain)
        )

    @property
    def lit_name(self) -> str:
        return f"{self.binary.lit_name}/{gtest.lit_name_of(self.case)}"

    @property
    def argument(self) -> str:
        return super().argument + ("" if self._error else f"::{self.case}")

    @property
    def runs_users_python(self) -> bool:
        return False


def _are_alike_and_local(specs: Sequence[str]) -> bool:
    """`specs` are those of `--tx`. `-n` gives none."""
    kinds = {re.sub(r"^\d+\*", "", spec) for spec in specs}
    return len(kinds) <= 1 and all(kind.startswith("popen") and "via=" not in kind for kind in kinds)


def _batch_size(config: pytest.Config) -> int:
    text = config.getini("lit_gtest_batch_size")
    if not text.isdecimal() or not 0 < int(text) <= sys.maxsize:
        raise pytest.UsageError(f"lit_gtest_batch_size: {text!r} is not a whole number above 0")
    return int(text)
