"""Adds to pytest's `--junitxml` what a compiler test's failure needs: its place, commands and output."""

from __future__ import annotations

import functools
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.report.results import fold
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.report.junit import case_names, failure_texts
from pytest_dxil.report.log import bounded_log

if TYPE_CHECKING:
    from pytest_dxil.plugin.run.items import LitItem
    from pytest_dxil.transcript import Transcript


class JUnit(Feature):
    @functools.cached_property
    def _writer(self) -> Any:
        return private.junit_writer(self.config)

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if transcript.verdict.is_failure:
            item.notes["log"] = bounded_log(transcript)
        return transcript

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if (xml := self._writer) is None:
            return (yield)
        case, notes = xml.node_reporter(report), notes_of(report)
        if "::" not in report.nodeid:
            # pytest would give no class, and a name with dots for its slashes.
            names = case_names(report.nodeid)
            case.add_attribute("classname", ".".join(filter(None, (xml.prefix, names["classname"]))))
            case.add_attribute("name", names["name"])
        yield
        if report.when == "call" and "attempts" in notes:
            case.add_property("attempts", notes["attempts"])
        if report.when == "call" and report.failed and "failure" in notes:
            result = fold({}, report, self.config.rootpath)
            case.nodes[-1].attrib["message"], case.nodes[-1].text = failure_texts(result)
        return None


FEATURE = JUnit
