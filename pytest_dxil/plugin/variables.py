"""Obeys `LIT_FILTER`, `LIT_XFAIL` and their kin, with which build bots steer lit."""

from __future__ import annotations

import os
import shlex
from typing import Any

import pytest

from pytest_dxil.plugin.items import LitItem
from pytest_dxil.plugin.options import as_usage_error
from pytest_dxil.run.suite.variables import Choices


class Variables:
    """Only the controller reads the environment, since a remote worker has another."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        with as_usage_error():
            self._choices = Choices(getattr(config, "workerinput", {}).get("lit_variables", os.environ))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lit_variables"] = self._choices.variables

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        choices = self._choices
        left_out: dict[pytest.Item, None] = {}
        for item in items:
            if not isinstance(item, LitItem) or item.stands_for_unlisted_tests:
                continue
            name = item.lit_name
            if not choices.selects(name):
                left_out[item] = None
            if (expected := choices.expects_failure(name)) is not None:
                item.expect_failure = expected
            item.is_unsupported = choices.is_unsupported(name)
        if left_out:
            self.config.hook.pytest_deselected(items=list(left_out))
            items[:] = [item for item in items if item not in left_out]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._choices.given:
            terminalreporter.line(f"obeyed, as by lit: {', '.join(self._choices.given)}")
        if ignored := self._choices.ignored_options:
            terminalreporter.line(f"LIT_OPTS: pytest ignores {shlex.join(ignored)} (dxil-lit obeys all of LIT_OPTS)")


PLUGIN = Variables
