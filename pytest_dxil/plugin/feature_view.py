"""pytest's items and terminal, in the form in which a feature sees them."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Kind
from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.items import HarnessItem, Home, LitItem, ScriptItem
from pytest_dxil.plugin.listeners import is_foreign
from pytest_dxil.plugin.options import PLANNED
from pytest_dxil.report.text import printable
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.transcript import Step, Transcript

if TYPE_CHECKING:
    from pytest_dxil.dxc.session import Session
    from pytest_dxil.run.suite.run_lines import Outline

_DECIDING_HOOKS = ("pytest_lit_find_tool", "pytest_dxil_passes", "pytest_runtest_setup", "pytest_runtest_call")
_OTHER_HOOKS = ("pytest_runtest_protocol", "pytest_runtest_teardown", "pytest_runtest_makereport")
_NO_TERMS = ("suite", "config", "path_in_suite", "result", "previous_elapsed", "previous_failure", "gtest_json_file")


class ItemTest:
    """An item as a feature sees it."""

    def __init__(self, item: LitItem) -> None:
        self._item = item
        self.name = item.nodeid
        self.reported: Transcript | None = None

    @property
    def lit_name(self) -> str:
        return self._item.lit_name

    @property
    def kind(self) -> Kind:
        if isinstance(self._item, HarnessItem):
            return "harness"
        return "script" if isinstance(self._item, ScriptItem) and self._item.folder.has_scripts else "other"

    @property
    def path(self) -> str:
        item = self._item
        return str(item.new_test().getSourcePath()) if isinstance(item, ScriptItem) else os.fspath(item.path)

    @property
    def config(self) -> Any:
        home = self._item.home
        return home.dxc_config if isinstance(self._item, HarnessItem) else home.folder and home.folder.config

    @property
    def timeout(self) -> float:
        if isinstance(self._item, ScriptItem):
            return self._item.home.runtime.runner.timeout_of(self.config)
        return self._item.config.option.lit_timeout or 0

    @property
    def terms(self) -> dict[str, Any] | None:
        item = self._item
        if item.is_repeated or len(item.own_markers) > 1:
            return None
        if "terms" not in (kept := vars(item.home)):
            kept["terms"] = _terms_of_folder(item)
        of_folder: dict[str, object] | None = kept["terms"]
        if of_folder is None:
            return None
        terms = {
            name: value for name in ("expect_failure", "is_unsupported") if (value := getattr(item, name)) is not None
        }
        if listed := getattr(item, "listed", None):
            terms.update(pair for pair in vars(listed).items() if pair[1] and pair[0] not in _NO_TERMS)
        return terms | of_folder if terms else of_folder

    @property
    def roots(self) -> Sequence[str]:
        config, folder = self._item.config, self._item.home.folder
        suite = str(folder.suite.source_root) if folder else os.path.dirname(self.path)
        return [suite] if PLANNED in config.stash else [suite, str(config.rootpath)]

    def tests_of_suite(self) -> Iterable[ItemTest]:
        return map(ItemTest, _items_of_suite(self._item)) if isinstance(self._item, ScriptItem) else ()

    def hook(self, hook: str, /, **arguments: Any) -> Any:
        return getattr(self._item.ihook, hook)(**arguments)

    def updaters(self) -> Callable[[Step, Sequence[str], str], None] | None:
        from pytest_dxil.run.suite.updaters import call_updaters, updaters_of

        item = self._item
        if isinstance(item, ScriptItem) and updaters_of(settings := item.home.runtime.suites.settings):
            return functools.partial(call_updaters, settings, item.new_test())
        return None

    def extracted_again(self, text: bytes) -> bytes:
        from pytest_dxil.plugin.collect.extract import updated_test

        if PLANNED in self._item.config.stash:
            raise InputError("it is an extracted test, which only `pytest --lit-update` extracts again")
        return updated_test(self._item, text)

    def outline(self) -> Outline | None:
        return self._item.outline() if isinstance(self._item, ScriptItem) else None

    def dxc(self, library: str | None = None) -> Session:
        return self._item.home.runtime.dxc_of(library).session(self.config)

    @property
    def output_folder(self) -> str | None:
        if not isinstance(self._item, ScriptItem):
            return None
        return os.path.join(os.path.dirname(self._item.new_test().getExecPath()), "Output")

    def files(self, transcript: Transcript) -> dict[str, bytes]:
        from pytest_dxil.run.suite.percent_t import contents, owned_by

        if not (output := self.output_folder):
            return {}
        own = (os.path.join(output, name) for name in owned_by(output, *os.path.split(self.path)))
        return contents({*own, *(path for step in transcript.steps for path in step.redirections())})

    def files_set_aside(self) -> contextlib.AbstractContextManager[None]:
        from pytest_dxil.run.suite.percent_t import set_aside

        output = self.output_folder
        return set_aside(output, *os.path.split(self.path)) if output else contextlib.nullcontext()

    def run(self, variant: Variant = NORMAL) -> Transcript:
        return self._item.run(variant)

    def report(self, transcript: Transcript) -> None:
        self.reported = transcript


def _terms_of_folder(item: LitItem) -> dict[str, object] | None:
    def foreign(names: Iterable[str]) -> list[Any]:
        hooks = (each for name in names for each in getattr(item.ihook, name).get_hookimpls())
        return [each.function for each in hooks if is_foreign(item.config, each)]

    defined = {} if PLANNED in item.config.stash else item.fixture_info().name2fixturedefs
    fixtures = {chain[-1].func.__module__ for chain in defined.values() if chain}
    has_own_fixtures = any("-packages" not in getattr(sys.modules.get(name), "__file__", "") for name in fixtures)
    if has_own_fixtures or any(node.own_markers for node in item.listchain()[:-1]):
        return None
    hooks = foreign(_DECIDING_HOOKS)
    places = sorted(f"{each.__code__.co_filename}:{each.__name__}" for each in hooks if hasattr(each, "__code__"))
    is_custom = isinstance(item, ScriptItem) and not (item.folder.runs_scripts or item.folder.is_googletest)
    terms = {
        "python": (places, dict(os.environ)) if places or is_custom else None,
        "fixtures": sorted(defined),
        "plugins": sorted(fixtures | {str(each.__module__) for each in hooks + foreign(_OTHER_HOOKS)}),
    }
    return {name: value for name, value in terms.items() if value}


def _items_of_suite(item: ScriptItem) -> Iterator[ScriptItem]:
    suite = item.folder.suite
    for folder, names in _folders(item, Folder(suite, (), suite.config)):
        path = Path(folder.source_path)
        home = Home(item.home.runtime, path, path, folder)
        yield from (ScriptItem.from_parent(item.session, name=name, home=home) for name in names)


def _folders(item: ScriptItem, folder: Folder) -> Iterator[tuple[Folder, list[str]]]:
    """Yield the names of the tests in each folder. One whose config is broken has none that pass."""
    has_config = not hasattr(folder.config, "creates_output_on_use")
    try:
        folder = item.home.runtime.suites.folder(folder.suite, folder.parts) if has_config else folder
        entries = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in os.scandir(folder.source_path))
    except (InputError, OSError):
        return
    files = [name for name, is_folder in entries if not is_folder]
    if not has_config:
        named = (name for name in files if name.endswith(tuple(item.config.getini("lit_suffixes"))))
        yield folder, [name for name in named if options.may_have_run_lines(Path(folder.source_path, name))]
    elif folder.has_scripts:
        yield folder, folder.select_by_suffix(files)
    for name in (name for name, is_folder in entries if is_folder and folder.searches(name) and name[0] != "."):
        inner = Folder(folder.suite, (*folder.parts, name), folder.config)
        if not item.home.runtime.suites.config_in(inner.source_path):
            yield from _folders(item, inner)


class Terminal:
    """The terminal of the process that the user started, also where pytest's own plugin for it is off."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @functools.cached_property
    def _writer(self) -> Any:
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        return self._config.get_terminal_writer() if reporter else private.terminal_writer()

    def section(self, title: str, **colours: bool) -> None:
        self._writer.sep("=", printable(title), **colours)

    def line(self, text: str = "", **colours: bool) -> None:
        self._writer.line(printable(text), **colours)
        self._writer.flush()

    def ask(self, question: str) -> str:
        with self.taken():
            self._writer.write(question, bold=True, flush=True)
            answer = sys.stdin.buffer.readline().decode(errors="replace") if sys.stdin else ""
            if not (answer and sys.stdin.isatty()):
                self.line(answer.strip())
        return answer

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        is_capturing = capture and sys.stdin is not sys.__stdin__
        if capture and is_capturing:
            capture.suspend(in_=True)
        try:
            yield
        finally:
            if capture and is_capturing:
                capture.resume()
