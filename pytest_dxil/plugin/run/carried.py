"""Lets a feature take part in a pytest run: shows it each test, carries its notes, and prints its summary."""

from __future__ import annotations

import contextlib
import importlib
import os
import typing
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features import feature
from pytest_dxil.features.feature import Settings, Summary
from pytest_dxil.features.shard.stored import write_report
from pytest_dxil.plugin import options
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import HarnessItem, LitItem, ScriptItem
from pytest_dxil.report.text import printable
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.transcript import Transcript

if TYPE_CHECKING:
    from pytest_dxil.dxc.session import Session
    from pytest_dxil.run.suite.run_lines import Outline


class ItemTest:
    """An item as a feature sees it."""

    def __init__(self, item: LitItem) -> None:
        self._item = item
        self.name = item.nodeid
        self.reported: Transcript | None = None

    @property
    def path(self) -> str:
        item = self._item
        return str(item.new_test().getSourcePath()) if isinstance(item, ScriptItem) else os.fspath(item.path)

    @property
    def config(self) -> Any:
        home = self._item.home
        return home.dxc_config if isinstance(self._item, HarnessItem) else home.folder and home.folder.config

    @property
    def timeout(self) -> float:
        if isinstance(self._item, ScriptItem):
            return self._item.home.runtime.runner.timeout_of(self.config)
        return self._item.config.option.lit_timeout or 0

    def outline(self) -> Outline | None:
        return self._item.outline() if isinstance(self._item, ScriptItem) else None

    def dxc(self) -> Session:
        return self._item.home.runtime.dxc.session(self.config)

    def run(self, variant: Variant = NORMAL) -> Transcript:
        return self._item.run(variant)

    def report(self, transcript: Transcript) -> None:
        self.reported = transcript


class Carried(Feature):
    def __init__(self, config: pytest.Config, name: str) -> None:
        super().__init__(config)
        kind = importlib.import_module(f"pytest_dxil.features.{name}.feature").FEATURE
        with _as_usage_error():
            self.feature: feature.Feature[Any] = kind(settings_of(config))
        config.add_cleanup(self.feature.close)
        self.reads_output, self.records = self.feature.reads_output, self.feature.records
        self._name, self._note_type = name, typing.get_args(kind.__orig_bases__[0])[0]
        self._reports_here = not hasattr(config, "workerinput") and not config.getoption("collectonly")
        self._notes: dict[str, Any] = {}
        self._summary: Summary | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._reports_here:
            with _as_usage_error():
                self.feature.check()

    def before_run(self, item: LitItem) -> None:
        self.feature.before(ItemTest(item))

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        test = ItemTest(item)
        if (note := self.feature.observe(test, transcript)) is not None:
            item.notes[self._name] = msgspec.to_builtins(note, str_keys=True)
        return test.reported or transcript

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._reports_here and (note := notes_of(report).get(self._name)) is not None:
            self._notes[report.nodeid] = msgspec.convert(note, self._note_type, str_keys=True)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        summary = self._summary = self.feature.summarize(self._notes) if self._reports_here else None
        if summary is None:
            return
        if summary.fails and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        for path, text in summary.pages.items():
            try:
                write_report(path, text.encode(errors="replace"))
                summary.lines.append(f"wrote {path}")
            except InputError as error:
                summary.lines.append(f"error: {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary and self._summary.lines:
            terminalreporter.section(self._summary.title, red=self._summary.fails)
            for line in self._summary.lines:
                terminalreporter.line(printable(line), red=line.startswith("    -"), green=line.startswith("    +"))


def settings_of(config: pytest.Config) -> Settings:
    def get(name: str) -> Any:
        return config.getoption(name) if hasattr(config.option, name) else config.getini(name)

    return Settings(get, lambda name: options.path_setting(config, name), config.get_verbosity() > 0)


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
