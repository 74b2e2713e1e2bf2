"""Tells plugins about a test that ran outside pytest's protocol, in the form that they expect."""

from __future__ import annotations

import functools
import os
from typing import Any

import pytest

_OWN = ("_pytest", "pytest_dxil", "xdist", "__channelexec__")
_IDLE_WITHOUT = {
    "_hypothesis_pytestplugin": (),
    "pytest_randomly": (),
    "pytest_rerunfailures": ("reruns", "force_reruns"),
    "pytest_timeout": ("timeout", "session_timeout"),
}
"""Common plugins that do nothing for an unmarked item of ours, unless one of these settings is given."""


def is_foreign(config: pytest.Config, hook: Any) -> bool:
    """Return whether this implementation of a hook might do something for an item of ours."""
    module = hook.function.__module__ or ""
    package = module.partition(".")[0]
    if package in _IDLE_WITHOUT:
        return any(_is_set(config, name) for name in _IDLE_WITHOUT[package])
    return package not in _OWN or module == "_pytest.junitxml"


def _is_own(hook: Any) -> bool:
    return (hook.function.__module__ or "").partition(".")[0] in _OWN


def _is_set(config: pytest.Config, name: str) -> bool:
    if config.getoption(name, None) or os.environ.get(f"PYTEST_{name.upper()}"):
        return True
    try:
        return bool(config.getini(name))
    except ValueError:
        return False


class Listeners:
    def __init__(self, config: pytest.Config, hooks: Any, all_phases: bool = False) -> None:
        self._hooks = hooks
        told = (hooks.pytest_runtest_logstart, hooks.pytest_runtest_logreport, hooks.pytest_runtest_logfinish)
        self.any_foreign = any(is_foreign(config, each) for hook in told for each in hook.get_hookimpls())
        self.all_phases = all_phases or self.any_foreign or config.getini("console_output_style") == "times"
        """Whether to report a setup and a teardown too."""
        self._manager = config.pluginmanager

    @functools.cached_property
    def make_report(self) -> Any:
        """The hook without idle plugins, which may count on a setup phase that did not happen."""
        seen = [each.plugin for each in self._hooks.pytest_runtest_makereport.get_hookimpls() if _is_own(each)]
        others = [plugin for plugin in self._manager.get_plugins() if plugin not in seen]
        return self._manager.subset_hook_caller("pytest_runtest_makereport", others)

    def start(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        self._hooks.pytest_runtest_logstart(nodeid=nodeid, location=location)

    def finish(self, call: pytest.TestReport) -> None:
        tell = self._hooks.pytest_runtest_logreport
        if self.all_phases:
            tell(report=_empty_phase(call, "setup", call.start))
        tell(report=call)
        if self.all_phases:
            tell(report=_empty_phase(call, "teardown", call.stop))
        self._hooks.pytest_runtest_logfinish(nodeid=call.nodeid, location=call.location)


def _empty_phase(call: pytest.TestReport, when: Any, time: float) -> pytest.TestReport:
    of_xdist = {name: getattr(call, name) for name in ("node", "worker_id", "item_index") if hasattr(call, name)}
    return pytest.TestReport(
        call.nodeid,
        call.location,
        call.keywords,
        "passed",
        None,
        when,
        (),
        0,
        time,
        time,
        call.user_properties,
        **of_xdist,
    )
