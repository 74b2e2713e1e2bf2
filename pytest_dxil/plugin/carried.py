"""Carries a feature through a run of pytest or `dxil-lit`: shows it the tests, moves its notes, prints its summary."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_dxil import features
from pytest_dxil.errors import InputError
from pytest_dxil.features import feature
from pytest_dxil.features.feature import Selection, Settings, Summary
from pytest_dxil.features.shard.stored import write_report
from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.feature_view import ItemTest, Terminal
from pytest_dxil.plugin.items import LitItem
from pytest_dxil.plugin.options import PLANNED, as_usage_error
from pytest_dxil.plugin.results import Attacher, notes_of
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.report.text import printable
from pytest_dxil.transcript import Transcript


class _FileItem(pytest.Item):
    """Carries the note on a file that is no test, since under xdist only the workers see files."""

    def __init__(self, *, notes: dict[str, Any], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.notes = notes

    def runtest(self) -> None:
        pytest.skip("it has RUN lines, but its suffix is not collected")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.name} of {self.path.name}"


class Carried:
    """One feature as a pytest plugin. The controller and each worker have one."""

    def __init__(self, config: pytest.Config, name: str) -> None:
        self.config = config
        Attacher.start(config)
        self._name, self._key = name, features.stored_as(name) or name
        self._collected: list[LitItem] = []
        with as_usage_error():
            self.feature = feature.load(name)(self._settings())
        config.add_cleanup(self.feature.close)
        self.reads_output, self.records = self.feature.reads_output, self.feature.records
        if self._defines("inspect_file"):
            config.stash[options.EXTRA_ITEMS].append(self._items_for_file)
        self._in_worker, self._only_lists = hasattr(config, "workerinput"), config.getoption("collectonly")
        self._reports_here = not self._in_worker and (not self._only_lists or self._defines("inspect"))
        self._notes: dict[str, Any] = {}
        self._failed: set[str] = set()
        self._summary: Summary | None = None
        self.fails = False
        """Set at the end of a run that must not exit with 0."""
        self.mended: set[str] = set()
        """Set at the end of a run: the tests that failed, and pass now."""

    def _settings(self) -> Settings:
        config = self.config

        def get(name: str) -> Any:
            return config.getoption(name) if hasattr(config.option, name) else config.getini(name)

        def tests() -> list[ItemTest]:
            return list(map(ItemTest, config.stash[PLANNED]() if PLANNED in config.stash else self._collected))

        return Settings(
            get,
            functools.partial(options.path_setting, config),
            verbose=config.getoption("verbose", 0) > 0,
            command="dxil-lit" if config.pluginmanager.has_plugin(options.LIT_COMMAND) else "pytest",
            root=str(options.ini_folder(config)),
            has_workers=hasattr(config, "workerinput") or bool(config.getoption("tx", None)),
            terminal=None if hasattr(config, "workerinput") else Terminal(config),
            tests=tests,
            shared_folder=lambda: runtime_of(config).shared_folder,
            cache_folder=lambda: str(config.cache.mkdir("dxil")) if hasattr(config, "cache") else None,
            rerun=self._rerun,
        )

    def _rerun(self, name: str) -> Transcript | None:
        if not (item := self._items_by_name.get(name)):
            return None
        with private.set_up(item):
            return item.run_or_explain()

    @functools.cached_property
    def _items_by_name(self) -> dict[str, LitItem]:
        if PLANNED in self.config.stash:
            return {item.nodeid: item for item in self.config.stash[PLANNED]()}
        if not self._collected:  # Only the workers have collected.
            private.collect_quietly(self._session)
        return {item.nodeid: item for item in self._collected}

    def _defines(self, method: str) -> bool:
        return getattr(type(self.feature), method) is not getattr(feature.Feature, method)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        if self._reports_here:
            with as_usage_error():
                self.feature.check()

    # Collecting and selecting.

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, LitItem):
            self._collected.append(item)

    def _items_for_file(self, parent: pytest.Collector, path: str) -> list[pytest.Item]:
        suffixes = _suffixes_in(parent.parent, path)
        if not suffixes or path.endswith(tuple(suffixes)):
            return []
        if (note := self.feature.inspect_file(path, suffixes)) is None:
            return []
        return [_FileItem.from_parent(parent, name=self._name, notes={self._key: self.feature.to_json(note)})]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """After `-k` and the shards, so that a test's shard does not depend on a feature."""
        self.select(lambda: items)
        if left_out := self.left_out():
            items[:] = [item for item in items if item.nodeid not in left_out]

    def select(self, items: Callable[[], Sequence[pytest.Item]]) -> None:
        """Ask the feature once for all of a machine's workers, which must agree on the tests."""
        if not self._defines("select"):
            return
        from pytest_dxil.run.suite.locks import take_place

        path = self._selection_path
        with take_place(os.path.dirname(path), path, 1):
            if not os.path.exists(path):
                with as_usage_error():
                    write_report(path, msgspec.msgpack.encode(self._ask_to_select(items())))
        self._take_selection(packed := Path(path).read_bytes())
        config: Any = self.config
        if self._in_worker and os.path.dirname(path) != config.workerinput.get("lit_shared_folder"):
            config.workeroutput[f"lit_selection_{self._name}"] = packed

    def _ask_to_select(self, items: Sequence[pytest.Item]) -> Selection | None:
        ours = [item for item in items if isinstance(item, LitItem) and not item.stands_for_unlisted_tests]
        selection = self.feature.select(list(map(ItemTest, ours)))
        if selection and selection.leaves_others_out:
            selection.left_out += [item.nodeid for item in items if not isinstance(item, LitItem)]
        return selection

    @property
    def _selection_path(self) -> str:
        return os.path.join(runtime_of(self.config).shared_folder, f"selection-{self._name}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self.feature.selection is None and os.path.exists(self._selection_path):
            self._take_selection(Path(self._selection_path).read_bytes())

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if packed := getattr(node, "workeroutput", {}).get(f"lit_selection_{self._name}"):
            self._take_selection(packed)

    def _take_selection(self, packed: bytes) -> None:
        self.feature.selection = msgspec.msgpack.decode(packed, type=Selection | None)

    def left_out(self) -> dict[str, str]:
        """Return the tests that the feature keeps from running, each with the word that counts it."""
        selection = self.feature.selection
        return dict.fromkeys(selection.left_out, selection.word) if selection else {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items if self._only_lists and self._reports_here else ():
            if isinstance(item, LitItem) and (note := self.feature.inspect(ItemTest(item))) is not None:
                self._notes[item.nodeid] = note
            elif isinstance(item, _FileItem) and self._key in item.notes:
                self._notes[item.nodeid] = self.feature.from_json(item.notes[self._key])

    # Running.

    def before_run(self, item: LitItem) -> None:
        self.feature.before(ItemTest(item))

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        """Return the run that gives the verdict."""
        test = ItemTest(item)
        if (note := self.feature.observe(test, transcript)) is not None:
            item.notes[self._key] = self.feature.to_json(note)
        return test.reported or transcript

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._reports_here and (note := notes_of(report).get(self._key)) is not None:
            self._notes[report.nodeid] = self.feature.from_json(note)
        if report.failed:
            self._failed.add(report.nodeid)

    # Reporting.

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (selection := self.feature.selection) and selection.left_out and not self._in_worker:
            private.count_as(self.config, selection.word, selection.left_out)
            if selection.may_be_all and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
                session.exitstatus = pytest.ExitCode.OK
        summary = self._summary = self.feature.summarize(self._notes) if self._reports_here else None
        if summary is None:
            return
        self.fails = summary.fails
        if summary.fails and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        for path, text in summary.pages.items():
            try:
                write_report(path, text.encode(errors="replace"))
                summary.lines.append(f"wrote {path}")
            except InputError as error:
                summary.lines.append(f"error: {error}")
                self.fails = True
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary and self._summary.lines:
            terminalreporter.section(printable(self._summary.title), red=self._summary.fails)
            for line in self._summary.lines:
                terminalreporter.line(printable(line), red=line.startswith("    -"), green=line.startswith("    +"))

    @pytest.hookimpl(specname="pytest_sessionfinish", wrapper=True, tryfirst=True)
    def pytest_after_the_summary(self, session: pytest.Session) -> Generator[None]:
        yield
        if self._reports_here and not self._only_lists and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            self.mended = set(self.feature.finish(self._notes))
        others_fail = any(each.fails for each in self.config.stash[options.FEATURES])
        is_mended = self.mended and self._failed.issubset(self.mended) and not (others_fail or session.shouldfail)
        if is_mended and session.exitstatus == pytest.ExitCode.TESTS_FAILED:
            session.exitstatus = pytest.ExitCode.OK


def _suffixes_in(directory: Any, path: str) -> list[str]:
    """Return the suffixes of tests beside this file, or none where something else decides whether it is a test."""
    from pytest_dxil.plugin.collect.directories import HarnessDirectory, SuiteDirectory

    if isinstance(directory, HarnessDirectory):
        return [".hlsl", ".ll"] if not path.lower().endswith((".hlsl", ".ll")) else []
    if isinstance(directory, SuiteDirectory):
        folder = directory.home.folder
        is_plain = folder and folder.has_scripts and folder.lists_by_suffix and not folder.config.standalone_tests
        return list(folder.config.suffixes) if folder and is_plain else []
    is_excluded = not {"Output", *directory.config.getini("lit_excludes")}.isdisjoint(Path(path).parts)
    return [] if is_excluded else list(directory.config.getini("lit_suffixes"))
