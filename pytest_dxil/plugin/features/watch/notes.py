"""A round's part in each process that runs tests: selects them, and notes what each depends on."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.features.watch.inputs import InputFinder, NewModules, Script
from pytest_dxil.features.watch.messages import Inputs, Order, Place
from pytest_dxil.plugin import options
from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.plugin.run.items import HarnessItem, LitItem, ScriptItem
from pytest_dxil.plugin.run.runtime import runtime_of
from pytest_dxil.run.tools.builtin import DXC_NAMES
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Transcript

ORDER = pytest.StashKey[Order]()
_SEARCHED = pytest.StashKey[list[Path]]()
_MODULES = NewModules()


def root_of(config: pytest.Config, folder: Path) -> str:
    """Return the folder to watch for tests in this one: that of their lit config, or else the one that was searched."""
    suite = next(filter(options.has_lit_config, (folder, *folder.parents)), None)
    return str(suite or next((each for each in config.stash[_SEARCHED] if folder.is_relative_to(each)), folder))


class Notes(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        sent = getattr(config, "workerinput", {}).get("lit_watch")
        self._order = Order(*json.loads(sent)) if sent else config.stash[ORDER]
        self._real = functools.cache(os.path.realpath)
        self._root_of = functools.cache(functools.partial(root_of, config))
        config.stash[_SEARCHED] = [Path(self._real(config.invocation_params.dir / each)) for each in config.args]
        self._suites: set[Any] = set()
        if self._order.arguments is not None:
            config.args = self._order.arguments

    @functools.cached_property
    def _finder(self) -> InputFinder:
        return InputFinder(runtime_of(self.config).scratch.path())

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lit_watch"] = json.dumps(self._order)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._order.names is not None:
            names, files = set(self._order.names), set(self._order.files or ())
            wanted = {os.path.basename(path) for path in files}
            items[:] = [
                item
                for item in items
                if item.nodeid in names or (item.path.name in wanted and self._path(item.path) in files)
            ]

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        item.notes["watch"] = self._note(item, self._inputs(item, transcript))
        return transcript

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """For Python's tests, and those of ours that a mark or a fixture stopped."""
        report = yield
        if (report.when == "call" or not report.passed) and "watch" not in getattr(item, "notes", ()):
            path = self._path(item.path)
            inputs = Inputs([path], [] if isinstance(item, LitItem) else [os.path.dirname(path)], [], [])
            report.lit_watch = self._note(item, self._with_dxc(item, inputs))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if report.failed:
            path = self._path(collector.path)  # A module that it failed to import is not among those loaded.
            report.lit_watch = self._note(collector, Inputs([path], [], [], [os.path.dirname(path)]))
        return report

    def _note(self, node: pytest.Item | pytest.Collector, inputs: Inputs) -> list[Any]:
        argument = node.argument.partition("::")[0] if isinstance(node, LitItem) else str(node.path)
        place = Place(self._path(node.path), argument, self._root(node))
        return [list(place), list(inputs), _MODULES.take() + self._new_configs(node)]

    def _inputs(self, item: LitItem, transcript: Transcript) -> Inputs:
        path, folder = self._path(item.path), item.home.folder
        lines = [line.text for line in transcript.lines]
        if not lines and isinstance(item, ScriptItem) and (outline := item.outline()):
            lines = [line.text for line in outline.commands]
        cwd = folder.exec_path if folder else os.path.dirname(path)
        env = folder.config.environment if folder else os.environ
        uses_dxc = isinstance(item, HarnessItem) or any(program_name(s.argv[0]) in DXC_NAMES for s in transcript.steps)
        libraries = self._dxc_library(folder.config if folder else item.home.dxc_config) if uses_dxc else []
        inputs = self._finder.of(Script(path, self._root(item), cwd, env, lines, transcript.steps, libraries))
        if isinstance(item, ScriptItem) and not item.folder.has_scripts:  # Its format may read anything.
            inputs.folders.append(os.path.dirname(path))
        return inputs

    def _with_dxc(self, item: pytest.Item, inputs: Inputs) -> Inputs:
        if "dxc" in getattr(item, "fixturenames", ()):
            from pytest_dxil.plugin.collect.folders import dxc_config_of

            inputs.files.extend(map(self._real, self._dxc_library(dxc_config_of(item))))
        return inputs

    def _dxc_library(self, config: Any) -> list[str]:
        path = runtime_of(self.config).dxc.session(config).choice.path
        return [path] if path else []

    def _path(self, path: Path) -> str:
        return os.path.join(self._real(path.parent), path.name)

    def _root(self, node: pytest.Item | pytest.Collector) -> str:
        return self._root_of(Path(self._real(node.path.parent)))

    def _new_configs(self, node: pytest.Item | pytest.Collector) -> list[str]:
        """A site config lies outside the folder of its tests."""
        folder = node.home.folder if isinstance(node, LitItem) else None
        if not folder or folder.suite in self._suites:
            return []
        self._suites.add(folder.suite)
        assert isinstance(node, LitItem)
        places = (folder.suite.exec_root, node.home.argument, *node.home.argument.parents)
        paths = (os.path.join(place, name) for place in places for name in options.CONFIG_NAMES)
        return [self._real(path) for path in paths if os.path.isfile(path)]


FEATURE = Notes
