"""Turns the process that the user started into the one that watches."""

from __future__ import annotations

import functools
import os
import sys

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.watch.inputs import NewModules
from pytest_dxil.plugin import private
from pytest_dxil.plugin.features.watch.rounds import serve

_REFUSED = {
    "usepdb": "--pdb",
    "trace": "--trace",
    "lit_review": "--lit-review",
    "lit_debug": "--lit-debug",
    "lit_debugger": "--lit-debugger",
    "looponfail": "--looponfail",
    "lit_shard": "--lit-shard",
    "lit_results": "--lit-results",
}
_REPORTS = ("xmlpath", "log_file", "lit_timings", "dxil_coverage_html", "lit_compare_html")
_RUNS_NO_TEST = ("collectonly", "help", "version", "markers", "showfixtures", "cacheshow")


def watch(config: pytest.Config) -> int | None:
    """Return the exit code, or None if this session is to run as it would without the option."""
    if any(config.getoption(name, None) for name in _RUNS_NO_TEST):
        return None
    refused = [flag for name, flag in _REFUSED.items() if config.getoption(name, None)]
    if refused := refused + ["LIT_NUM_SHARDS"] * bool(os.environ.get("LIT_NUM_SHARDS")):
        raise pytest.UsageError(f"--lit-watch cannot be used with {refused[0]}")
    from pytest_dxil.features.watch.loop import Watch

    private.stop_capturing(config)
    given = config.invocation_params
    arguments = [os.path.abspath(given.dir / each) for each in config.args]
    loaded = NewModules().take() + ([os.path.realpath(config.inipath)] if config.inipath else [])
    reports = [os.path.realpath(given.dir / path) for name in _REPORTS if (path := config.getoption(name, None))]
    try:
        return Watch(functools.partial(serve, list(map(str, given.args))), arguments, loaded, reports).run()
    except InputError as error:
        print(f"ERROR: --lit-watch: {error}", file=sys.stderr)
        return pytest.ExitCode.USAGE_ERROR
