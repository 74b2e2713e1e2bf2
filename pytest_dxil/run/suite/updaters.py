"""Calls the functions that a config has added to `lit_config.test_updaters`, as `lit --update-tests` does."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from lit.DiffUpdater import diff_test_updater
from lit.ShCommands import Command
from lit.ShellEnvironment import ShellCommandResult

from pytest_dxil.errors import InputError
from pytest_dxil.run.suite.settings import fault_of
from pytest_dxil.transcript import Step


def updaters_of(settings: Any) -> list[Any]:
    """lit's own, for `diff`, is left out: our goldens do its work."""
    return [each for each in settings.test_updaters if each is not diff_test_updater]


def read_from(test: Any, path: str) -> Any:
    """Return the `lit.Test.Test` as it would be if its file were at `path`."""
    twin = copy.copy(test)
    twin.getSourcePath = twin.getFilePath = lambda: path
    return twin


def call_updaters(settings: Any, test: Any, step: Step, commands: Sequence[str], path: str) -> None:
    """Stop at the first that answers. They take the file at `path` for the test."""
    stdout, stderr = (data.decode(errors="replace") for data in (step.stdout, step.stderr))
    result = ShellCommandResult(Command([*step.prefix, *step.argv], []), stdout, stderr, step.status, False)
    for updater in updaters_of(settings):
        try:
            if updater(result, read_from(test, path), list(commands)):
                return
        except (Exception, SystemExit) as error:
            raise InputError(f"a test updater of the config failed: {fault_of(error, error.__traceback__)}") from None
