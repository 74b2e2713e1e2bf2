"""Adds to pytest's `--junitxml` what a compiler test's failure needs: its place, commands and output."""

from __future__ import annotations

import functools
from collections.abc import Generator
from typing import Any

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.results import fold, result_of
from pytest_dxil.report.junit import case_names, failure_texts


class JUnit:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    @functools.cached_property
    def _writer(self) -> Any:
        return private.JUnitCase.writer(self.config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if self._writer is None:
            return (yield)
        case, result = private.JUnitCase(self._writer, report), result_of(report)
        if "::" not in report.nodeid:
            # pytest would give no class, and a name with dots for its slashes.
            names = case_names(report.nodeid)
            case.set_attribute("classname", ".".join(filter(None, (case.prefix, names["classname"]))))
            case.set_attribute("name", names["name"])
        yield
        if result and result.attempts > 1:
            case.add_property("attempts", result.attempts)
        if result and report.failed:
            case.set_failure(*failure_texts(fold({}, report, self.config.rootpath)))
        return None


PLUGIN = JUnit
