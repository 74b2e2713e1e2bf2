"""Lets coverage.py measure Python tools, although lit's environment drops its variables."""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
import sys
from typing import Any

from pytest_dxil.command import Command
from pytest_dxil.process.scripts import python_script

_REQUESTS = ("COVERAGE_PROCESS_CONFIG", "COVERAGE_PROCESS_START", "COV_CORE_DATAFILE")
_PREFIXES = ("COVERAGE_", "COV_CORE_")  # The second is pytest-cov's, before version 7.


def with_coverage(command: Command) -> Command:
    """Return the command with the variables that measure it, if the worker's own coverage asks for that."""
    if any(name in command.env for name in _REQUESTS) or not (variables := _variables()):
        return command
    # A shell script may start a Python tool, so every command gets them, unless `env -i` asked for none.
    if "LIT_CURRENT_TESTCASE" not in command.env and not python_script(command):
        return command
    return dataclasses.replace(command, env={**variables, **command.env})


def _variables() -> dict[str, str]:
    if any(name in os.environ for name in _REQUESTS):
        variables = {name: value for name, value in os.environ.items() if name.startswith(_PREFIXES)}
        for name in variables.keys() & {"COVERAGE_PROCESS_START", "COVERAGE_FILE"}:
            variables[name] = os.path.abspath(variables[name])  # A command runs in another folder.
        return variables
    measurer = getattr(sys.modules["coverage"], "Coverage", None)
    current = measurer and measurer.current()
    # In parallel mode, which is pytest-cov's, somebody will combine the files that the tools write.
    if current and current.config.parallel and hasattr(current.config, "serialize"):
        return {"COVERAGE_PROCESS_CONFIG": _serialized(current)}
    return {}


@functools.lru_cache(maxsize=1)
def _serialized(measurer: Any) -> str:
    config = copy.copy(measurer.config)
    if config.source:
        config.source = [os.path.abspath(name) if os.path.isdir(name) else name for name in config.source]
    config.run_include = [_anchored(pattern) for pattern in config.run_include]
    config.run_omit = [_anchored(pattern) for pattern in config.run_omit]
    return str(config.serialize())


def _anchored(pattern: str) -> str:
    return pattern if pattern.startswith(("*", "?")) else os.path.abspath(pattern)
