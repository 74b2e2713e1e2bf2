"""The tests that lit has selected, in a form that reaches a worker without its loading the configs again."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import lit.discovery
import lit.LitConfig

from pytest_dxil import features
from pytest_dxil.report.text import printable
from pytest_dxil.run.suite import older_lits
from pytest_dxil.run.suite.discovery import Folder, Suites
from pytest_dxil.run.suite.settings import Settings, fault_of

_STOCK_SETTINGS = lit.LitConfig.LitConfig


class CommandSettings(Settings):
    """Accepts what older configs do, as its base does, but takes lit's arguments and speaks as lit."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__([], {}, arguments["maxIndividualTestTime"])
        _STOCK_SETTINGS.__init__(self, **{**arguments, "maxIndividualTestTime": None}, parallelism_groups={})
        self.arguments = arguments

    def _write_message(self, kind: str, message: object) -> None:
        if not self.diagnostic_level_enabled(kind):
            return
        caller, error = sys._getframe(2), sys.exc_info()[1]
        place = f"{os.path.abspath(caller.f_code.co_filename)}:{caller.f_lineno}"
        if error and str(message).startswith("unable to parse config file"):  # lit's text is a traceback.
            fault = fault_of(error, error.__traceback__)
            place, message = f"{fault.path}:{fault.line}", f"unable to parse config file: {fault.cause}"
        print(f"{self.progname}: {place}: {kind}: {message}", file=sys.stderr)


class LoadedSuites(Suites):
    """For tests that bring their configs with them."""

    def __init__(self, settings: CommandSettings) -> None:
        self.settings = settings
        self._local_configs = {}
        self._broken = {}

    def activate(self, suite: Any) -> None:
        pass


@dataclass(frozen=True)
class Plan:
    tests: dict[str, Any]
    """By lit's names, which are numbered where two tests share one."""
    settings: CommandSettings
    paths: list[str]
    workers: int
    logs_passes: bool
    logs_failures: bool
    flags: list[str]
    """Those of features, as pytest takes them."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The tests that a feature keeps from running, each with the word that counts it."""

    @classmethod
    def of(cls, tests: list[Any], settings: CommandSettings, options: argparse.Namespace, workers: int) -> Plan:
        for config in {test.config for test in tests}:
            older_lits.stringify_substitutions(config)
        logs_passes = bool(options.test_output == "all" or options.output or options.resultdb_output)
        named: dict[str, Any] = {}
        for number, test in enumerate(tests):
            name = printable(test.getFullName())
            named[f"{name} (test {number})" if name in named else name] = test
        return cls(
            named,
            settings,
            options.test_paths,
            workers,
            logs_passes,
            logs_passes or bool(options.reports),
            list(_flags_in(options)),
        )

    def pack(self) -> bytes:
        """lit pickles each test with its config too, so configs allow it."""
        settings = self.settings
        folders = [Folder(None, (), config) for config in {test.config for test in self.tests.values()}]
        is_stock = all(folder.runs_scripts or folder.is_googletest for folder in folders)
        is_stock &= not settings.update_tests  # Its updaters exist only where the configs were loaded.
        slashes = settings.params.get("use_normalized_slashes", False)
        learnt = (settings.parallelism_groups, settings.bashPath, settings.per_test_coverage, slashes)
        tests = pickle.dumps(self.tests)
        rest = (self.workers, self.logs_passes, self.logs_failures, self.flags, self.left_out)
        return pickle.dumps((tests, is_stock, settings.arguments, learnt, self.paths, *rest))

    @classmethod
    def unpack(cls, data: bytes, shared_folder: str | None) -> Plan:
        pickled, is_stock, arguments, learnt, paths, *rest = pickle.loads(data)
        settings, tests = CommandSettings(**arguments), None
        settings.shared_folder = shared_folder
        if is_stock:
            with contextlib.suppress(ImportError, AttributeError):
                tests = pickle.loads(pickled)
        if tests is None:
            # A forked worker, such as lit's, has the modules that configs made and their changes to lit.
            with contextlib.redirect_stderr(io.StringIO()):
                lit.discovery.find_tests_for_inputs(settings, paths)
            tests = pickle.loads(pickled)
        settings.parallelism_groups, settings.bashPath, settings.per_test_coverage, slashes = learnt
        settings.params["use_normalized_slashes"] = slashes
        return cls(tests, settings, paths, *rest)


def _flags_in(options: argparse.Namespace) -> Iterator[str]:
    if options.update_tests:
        yield "--lit-update"
    for flag in features.flags_of("dxil-lit"):
        given = getattr(options, flag.key)
        for value in given if isinstance(given, list) else [given]:
            if value not in (None, False):
                yield flag.name if value is True else f"{flag.name}={value}"
