"""All our use of private API: of pytest here, and of xdist in the module beside this one.

Where a name is gone, its user takes a plain, slower path, or else stops the run with one line that names the version.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

_GONE = (AttributeError, ImportError, LookupError, TypeError)


@contextlib.contextmanager
def _needed_to(purpose: str) -> Iterator[None]:
    try:
        yield
    except _GONE as error:
        pytest.exit(f"pytest-dxil cannot {purpose} with pytest {pytest.__version__}: {error}", 4)


def spare_from_rewriting(pluginmanager: pytest.PytestPluginManager) -> None:
    """Keep pytest from rewriting our asserts: that slows each import, and compiles it anew in a read-only install."""
    hook = getattr(pluginmanager, "rewrite_hook", None)
    for name in ("_must_rewrite", "_marked_for_rewrite_cache"):
        marks: set[str] | dict[str, bool] = getattr(hook, name, {})
        for module in [module for module in marks if module.partition(".")[0] == "pytest_dxil"]:
            marks.remove(module) if isinstance(marks, set) else marks.pop(module)


def stop_capturing(config: pytest.Config) -> None:
    """Give a process that runs no session its streams back. Until its end pytest would keep standard input."""
    with contextlib.suppress(*_GONE):
        config.pluginmanager.get_plugin("capturemanager").stop_global_capturing()  # type: ignore[union-attr]


def named_paths(session: pytest.Session) -> frozenset[Path]:
    """Return the paths of the command line. The root folder, which holds everything, will do instead."""
    return getattr(session, "_initialpaths", frozenset([Path(session.path.anchor)]))


def has_right_root(config: pytest.Config) -> bool:
    """Return whether pytest would pick the same root folder and ini file, now that it knows every option."""
    since_9: dict[str, Any] = {"override_ini": None} if int(pytest.version_tuple[0]) >= 9 else {}
    try:
        from _pytest.config.findpaths import determine_setup

        root, ini, *_ = determine_setup(
            inifile=config.option.inifilename,
            args=config.option.file_or_dir,
            rootdir_cmd_arg=config.option.rootdir or None,
            invocation_dir=config.invocation_params.dir,
            **since_9,
        )
    except _GONE:
        return False
    return (root, ini) == (config.rootpath, config.inipath)


def read_ini(paths: list[Path]) -> tuple[Path, dict[str, str]]:
    """Return the folder and keys of the ini file for these paths. The public way would also run every conftest.py."""
    with _needed_to("read the ini file"):
        from _pytest.config.findpaths import locate_config

        folder, _, values, *_ = locate_config(Path.cwd(), paths)
    # Since pytest 9 a value is wrapped.
    return folder or Path.cwd(), {key: str(getattr(value, "value", value)) for key, value in values.items()}


class JUnitCase:
    """The `<testcase>` that the plugin behind `--junitxml` is making for a report."""

    @staticmethod
    def writer(config: pytest.Config) -> Any:
        """A worker has none. Without it pytest's own report is written."""
        return next((each for each in config.pluginmanager.get_plugins() if type(each).__name__ == "LogXML"), None)

    def __init__(self, writer: Any, report: pytest.TestReport) -> None:
        with _needed_to("add to the JUnit report"):
            self._case, self.prefix = writer.node_reporter(report), writer.prefix
            self.set_attribute, self.add_property = self._case.add_attribute, self._case.add_property

    def set_failure(self, message: str, text: str) -> None:
        with _needed_to("add to the JUnit report"):
            self._case.nodes[-1].attrib["message"], self._case.nodes[-1].text = message, text


def collect_passed_files_too(config: pytest.Config) -> None:
    """`--lf` leaves the files that passed uncollected."""
    if config.pluginmanager.has_plugin("lfplugin-collwrapper"):
        config.pluginmanager.unregister(name="lfplugin-collwrapper")


def may_ignore_files(directory: pytest.Collector, is_foreign: Callable[[pytest.Config, Any], bool]) -> bool:
    """Return False if `pytest_ignore_collect` is sure to let every file of the folder through."""
    config: Any = directory.config
    caller = directory.ihook.pytest_ignore_collect
    hooks = getattr(caller, "__wrapped__", caller).get_hookimpls()  # pytest 8 wraps it.
    if any(is_foreign(config, hook) for hook in hooks) or not hasattr(config, "_getconftest_pathlist"):
        return True
    return any(
        config.getoption(name) or config._getconftest_pathlist(f"collect_{name}", path=directory.path)
        for name in ("ignore", "ignore_glob")
    )


@contextlib.contextmanager
def without_norecursedirs(config: pytest.Config) -> Iterator[None]:
    patterns = config.getini("norecursedirs")  # pytest hands out the list that it keeps.
    saved = list(patterns)
    patterns.clear()
    try:
        yield
    finally:
        patterns[:] = saved


def find_fixtures(item: pytest.Item) -> Any:
    """Return the autouse fixtures of an item that has no function, as doctest items find them."""
    with _needed_to("find the fixtures of a RUN-line test"):
        found = item.session._fixturemanager.getfixtureinfo(node=item, func=None, cls=None)
        _ = found.names_closure, found.name2fixturedefs
    return found


def fill_fixtures(item: Any, fixtures: Any) -> None:
    with _needed_to("set up the fixtures of a RUN-line test"):
        from _pytest.fixtures import TopRequest

        item._fixtureinfo, item.funcargs, item.obj = fixtures, {}, None
        fill = TopRequest(item, _ispytest=True)._fillfixtures
    fill()


@contextlib.contextmanager
def set_up(item: pytest.Item) -> Iterator[None]:
    """Give an item its fixtures, after the session's own run."""
    with _needed_to("run a test again after the session"):
        state = item.session._setupstate
    try:
        state.setup(item)
        yield
    finally:
        state.teardown_exact(None)


def collect_quietly(session: pytest.Session) -> None:
    """Collect in xdist's controller, once the run is over, and leave its counts as they are."""
    manager, counts = session.config.pluginmanager, (session.testscollected, session.testsfailed)
    if reporter := manager.get_plugin("terminalreporter"):
        stats = {key: list(reports) for key, reports in reporter.stats.items()}
        reporter.report_collect = lambda final=False: None
    session.perform_collect()
    session.testscollected, session.testsfailed = counts
    if reporter:
        reporter.stats = stats


def teardown_is_due(session: pytest.Session, nextitem: pytest.Item | None) -> bool:
    """Return whether a collector that an earlier test set up must be torn down before the next."""
    active = getattr(getattr(session, "_setupstate", None), "stack", None)
    if active is None:
        return True
    return bool(active) and (nextitem is None or not set(active) <= set(nextitem.listchain()))


def skip_at_item(reason: str) -> BaseException:
    """Return a skip that is reported at the test's file, and not at the line of ours that raised it."""
    skip = pytest.skip.Exception(reason)
    skip._use_item_location = True
    return skip


def plain_failure(path: str, line: int, message: str, lines: list[str]) -> Any:
    """Return a `longrepr` that shows `lines`, with `message` for the short summary."""
    try:
        from _pytest._code.code import ReprEntry, ReprExceptionInfo, ReprFileLocation, ReprTraceback

        text = ReprTraceback([ReprEntry(lines, None, None, None, "value")], None, "value")
        return ReprExceptionInfo(reprtraceback=text, reprcrash=ReprFileLocation(path, line, message))
    except _GONE:
        return "\n".join(lines)


def add_to_progress(config: pytest.Config, text: Callable[[], str], width: int) -> None:
    """Put a text before the percentage with which pytest ends each line of results."""
    terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
    with contextlib.suppress(*_GONE):
        percentage = terminal._get_progress_information_message
        terminal._screen_width -= width
        terminal._get_progress_information_message = lambda: text() + percentage()


def set_last_failed(config: pytest.Config, fails: Mapping[pytest.Item, bool]) -> None:
    """Correct what `--lf` and `--ff` know of these items."""
    with _needed_to("tell --lf of lit's failures"):
        known = config.pluginmanager.get_plugin("lfplugin").lastfailed  # type: ignore[union-attr]
        for item, has_failed in fails.items():
            if has_failed:
                known[getattr(item, "id", None) or item.nodeid] = True
            else:
                known.pop(getattr(item, "id", None) or item.nodeid, None)


def show_instead(terminal: Any, section: str, failures: list[pytest.TestReport], last_line: str = "") -> None:
    """Have this method of the terminal show other failures than it has counted."""
    show = getattr(terminal, section, None)

    def show_these() -> None:
        counted, terminal.stats["failed"] = terminal.stats["failed"], failures
        try:
            show()  # type: ignore[misc]
        finally:
            terminal.stats["failed"] = counted
        if last_line:
            terminal.line(f"\n{last_line}", bold=True)

    setattr(terminal, section, show_these)


def count_as(config: pytest.Config, word: str, tests: Sequence[str]) -> None:
    """Count these tests under a word of their own in the last line of a run."""
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        with _needed_to("count the tests that were left out"):
            terminal._add_stats(word, [types.SimpleNamespace(nodeid=name) for name in tests])


def terminal_writer() -> Any:
    """Return what `Config.get_terminal_writer` does, for a session that has no terminal plugin."""
    with _needed_to("write to the terminal"):
        from _pytest._io import TerminalWriter

        return TerminalWriter()


def forget_node_ids(config: pytest.Config, items: Iterable[pytest.Item]) -> None:
    """Keep these items out of the list that `--new-first` reads."""
    known = getattr(config.pluginmanager.get_plugin("nfplugin"), "cached_nodeids", None)
    if isinstance(known, set) and not config.getoption("newfirst"):
        known.difference_update(getattr(item, "id", None) or item.nodeid for item in items)
