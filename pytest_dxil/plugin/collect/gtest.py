"""A collector for each GoogleTest binary, and an item for each of its cases."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.plugin.run.items import Home, LitItem, Moved, Overlay
from pytest_dxil.suite.gtest import cases as gtest
from pytest_dxil.suite.gtest.batches import Batches
from pytest_dxil.suite.gtest.output import CaseResult
from pytest_dxil.suite.gtest.program import Program
from pytest_dxil.transcript import Transcript, Verdict

_SELECTED = pytest.StashKey[dict[str, list["CaseItem"]]]()
_MARKS_THAT_MAY_NOT_RUN = ("skip", "skipif", "xfail")
_UNLISTED = "failed_to_discover_tests_from_gtest"  # lit's name for it.
_UNDER_XFAIL = {Verdict.PASS: Verdict.XPASS, Verdict.FAIL: Verdict.XFAIL}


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
        self._takes_flags = True

    def collect(self) -> Iterator[CaseItem]:
        try:
            cases, self._takes_flags = gtest.list_cases(self._program({}))
            for case in cases:
                yield self._item(case)
        except InputError as error:
            yield self._item(_UNLISTED, error)

    def result_of(self, item: CaseItem) -> CaseResult:
        run = functools.partial(self._run, item.environment_changes())
        return self._batches.take(item.case, run) or run([item.case])[item.case]

    def _item(self, case: str, error: InputError | None = None) -> CaseItem:
        nodeid = f"{self.nodeid}::{case}{self.home.id_suffix}"
        return CaseItem.from_parent(self, name=case, path=self.path, nodeid=nodeid, error=error)

    def _program(self, changes: Mapping[str, str | None]) -> Program:
        runtime, config = self.home.runtime, self.folder.config
        path = str(self.path)
        env = {**config.environment, **runtime.runner.temporary_variables, **changes}
        return Program(
            path=path,
            takes_flags=self._takes_flags,
            argv=tuple(config.test_format.prepareCmd([path])),
            env={name: value for name, value in env.items() if value is not None},
            cwd=str(self.config.invocation_params.dir),
            launcher=runtime.launcher,
            seconds=runtime.runner.timeout_of(config),
        )

    def _run(self, changes: Mapping[str, str | None], cases: Sequence[str]) -> gtest.Results:
        with self.home.runtime.runner.turn_in_group(gtest.as_lit_test(self.folder, self.path.name)):
            return gtest.run_cases(self._program(changes), cases)

    @functools.cached_property
    def _batches(self) -> Batches:
        config, runtime = self.config, self.home.runtime
        if _SELECTED not in config.stash:
            selected = config.stash[_SELECTED] = {}
            for item in self.session.items:
                if isinstance(item, CaseItem):
                    selected.setdefault(item.binary.key, []).append(item)
        cases = list(dict.fromkeys(item.case for item in config.stash[_SELECTED].get(self.key, ()) if item.may_share))
        workers = getattr(config, "workerinput", {}).get("workercount", 1)
        if workers == 1:
            return Batches(self.key, cases, _batch_size(config), 1, None)
        # A worker on another machine cannot learn what has run here, and no worker knows which cases it will be dealt.
        are_local = all(_is_local(spec) for spec in config.getoption("tx"))
        return Batches(self.key, cases if are_local else [], _batch_size(config), workers, runtime.shared_folder)


class CaseItem(LitItem):
    def __init__(self, *, parent: Binary, error: InputError | None, **kwargs: Any) -> None:
        super().__init__(parent=parent, **kwargs)
        self.binary, self.case, self._error = parent, self.name, error

    def run(self, *, keep_going: bool = False, overlay: Overlay = None, moved: Moved = None) -> Transcript:
        path = str(self.path)
        if self._error:
            return Transcript(path, Verdict.FAIL, error=self._error)
        try:
            result = self.binary.result_of(self)
        except InputError as error:
            return Transcript(path, Verdict.UNRESOLVED, error=error)
        verdict, reason = result.verdict, result.reason
        if self.expect_failure and verdict in _UNDER_XFAIL:
            verdict, reason = _UNDER_XFAIL[verdict], "XFAIL: *"
        return Transcript(path, verdict, reason=reason, log=result.log, seconds=max(result.seconds, 1e-6))

    @property
    def may_share(self) -> bool:
        """Whether it may run before its turn. A mark or a fixture of its own could stop or change its run."""
        definitions = self.fixture_info().name2fixturedefs.values()
        return not (
            self.is_repeated
            or any(mark.name in _MARKS_THAT_MAY_NOT_RUN for mark in self.iter_markers())
            or any(chain[-1].scope in ("function", "class") for chain in definitions if chain)
        )

    @property
    def lit_name(self) -> str:
        return f"{self.binary.lit_name}/{self.case.replace('.', '/', 1)}"

    @property
    def argument(self) -> str:
        return super().argument + ("" if self._error else f"::{self.case}")

    @property
    def runs_users_python(self) -> bool:
        return False


def _is_local(spec: str) -> bool:
    return spec.rpartition("*")[2].startswith("popen") and "via=" not in spec


def _batch_size(config: pytest.Config) -> int:
    text = config.getini("lit_gtest_batch_size")
    if not text.isdecimal() or not 0 < int(text) <= sys.maxsize:
        raise pytest.UsageError(f"lit_gtest_batch_size: {text!r} is not a whole number above 0")
    return int(text)
