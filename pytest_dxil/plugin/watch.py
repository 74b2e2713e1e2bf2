"""pytest's side of `--lit-watch`: makes the process that the user started the watcher, and is each round's plugin."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import json
import os
import sys
import threading
import time
from collections.abc import Generator
from typing import Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.affected import startup
from pytest_dxil.features.watch.feature import Loading, Notice, Place, Round, State, notify, read_order
from pytest_dxil.files import stamp
from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.items import LitItem
from pytest_dxil.plugin.runtime import runtime_of

_REFUSED = {
    "usepdb": "--pdb",
    "trace": "--trace",
    "lit_review": "--lit-review",
    "lit_debug": "--lit-debug",
    "lit_debugger": "--lit-debugger",
    "looponfail": "--looponfail",
    "lit_shard": "--lit-shard",
    "lit_results": "--lit-results",
    "lit_covering": "--lit-covering",
}
_RUNS_NO_TEST = ("collectonly", "help", "version", "markers", "showfixtures", "cacheshow")
_ONLY_AT_FIRST = ("--lf", "--last-failed", "--sw", "--stepwise", "--cache-clear")
_PRELOADED = (
    "filelock",
    "pdb",
    "pytest_dxil.filecheck.driver",
    "pytest_dxil.plugin.carried",
    "pytest_dxil.plugin.collect.directories",
    "pytest_dxil.plugin.summary",
    "pytest_dxil.report.failure",
    "pytest_dxil.run.suite.runner",
    "pytest_dxil.run.tools.filecheck",
    *(["pytest_dxil.process.warm.pool"] if sys.platform == "linux" else []),
)
_BOOT = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as w; w.run_round(*sys.argv[2:])"
_ALREADY_IMPORTED = "-Wignore:Module already imported so cannot be rewritten:pytest.PytestAssertRewriteWarning"


def watch(config: pytest.Config) -> int | None:
    """Return the exit code, or None if this session is to run as it would without the option."""
    if any(config.getoption(name, None) for name in _RUNS_NO_TEST):
        config.option.lit_watch = False
        return None
    refused = [flag for name, flag in _REFUSED.items() if config.getoption(name, None)]
    if refused or os.environ.get("LIT_NUM_SHARDS"):
        raise pytest.UsageError(f"--lit-watch cannot be used with {refused[0] if refused else 'LIT_NUM_SHARDS'}")
    from pytest_dxil.features.watch.loop import Watch

    private.stop_capturing(config)
    if startup.log:  # This process runs no test.
        startup.log.close()
    given, seed = list(map(str, config.invocation_params.args)), None
    if config.option.lit_affected and config.pluginmanager.has_plugin("cacheprovider"):
        seed = str(config.rootpath / os.path.expanduser(config.getini("cache_dir")) / "d/dxil/footprints")
    command = [sys.executable, "-c", _BOOT, json.dumps(sys.path), json.dumps(given)]
    seed = config.option.lit_footprints or seed
    return Watch(command, config.args, not config.getoption("lf", False), seed).run()


def run_round(given: str, mode: str) -> None:
    """The main function of a round's process."""
    arguments = [each for each in json.loads(given) if mode == "first" or each not in _ONLY_AT_FIRST]
    startup.log = startup.StartupLog(keeps_all=True)
    waiting = _Waiting(mode == "preload")
    loading = _loading()
    try:
        exit_code = pytest.main([_ALREADY_IMPORTED, f"-p{__name__}", *arguments], plugins=[waiting])
    except KeyboardInterrupt:
        exit_code = pytest.ExitCode.INTERRUPTED
    finally:
        loading.tell(is_over=True)
    sys.exit(exit_code)


@functools.cache
def _loading() -> Loading:
    assert startup.log
    return Loading(startup.log)


class _Waiting:
    """Holds a round back until its order comes, so that a save need not wait for pytest and the configs to load."""

    def __init__(self, loads_configs: bool) -> None:
        self._loads_configs = loads_configs
        self._orders = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        config.option.lit_affected, config.option.lit_footprints = False, None
        with contextlib.suppress(InputError, pytest.UsageError):  # The run tells of it.
            for name in _PRELOADED:
                importlib.import_module(name)
            for argument in config.args if self._loads_configs and not options.dxc_library(config) else ():
                runtime_of(config).suites.locate(str(options.argument_path(config, argument)))
        assert startup.log
        startup.log.read_modules()
        _loading().tell()
        gc.freeze()  # Or the collector would walk all that is loaded while the user waits.
        if not os.read(self._orders, 1):
            os._exit(0)
        threading.Thread(target=self._attend, daemon=True).start()
        threading.Thread(target=self._end_with_the_watch, daemon=True).start()
        order = read_order()
        if not order.needs_workers and hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
        config.option.no_header |= order.keys is None or bool(order.keys)
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            notify(Notice(test=report.nodeid, has_failed=report.failed, seconds=report.duration))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            notify(Notice(test=report.nodeid, has_failed=True))

    def _attend(self) -> None:
        """A config may hang too."""
        while True:
            time.sleep(1)
            _loading().tell()

    def _end_with_the_watch(self) -> None:
        os.read(self._orders, 1)
        os._exit(2)


# These hooks are those of the round's workers too.


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if arguments := read_order().arguments:
        session.config.args = arguments


def pytest_collection_finish(session: pytest.Session) -> None:
    _loading().tell(is_over=True)
    if not sys.exc_info()[0]:
        collected = {item.nodeid: _place_of(item) for item in session.items}
        notify(Notice(collected=collected, left_out=list(_carried(session.config).left_out())))


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop() -> None:
    _loading().tell(is_over=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    if isinstance(item, LitItem):
        return (yield)
    round_: Round = _carried(item.config).feature
    round_.begin(item.nodeid)
    try:
        return (yield)
    finally:
        round_.end_python_test()


def _carried(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("dxil-features.watch")


def _place_of(item: pytest.Item) -> Place:
    path, is_lit = os.path.realpath(item.path), isinstance(item, LitItem) and not item.stands_for_unlisted_tests
    argument = item.argument.partition("::")[0] if isinstance(item, LitItem) else path
    found = stamp(path)
    return Place(os.fsencode(path), os.fsencode(argument), State(bool(found), found), is_lit)
