"""An item as the updater sees it."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_dxil.checks import CheckGenerator
from pytest_dxil.errors import InputError
from pytest_dxil.plugin.options import LIT_COMMAND, may_have_run_lines
from pytest_dxil.plugin.run.items import Home, LitItem, ScriptItem
from pytest_dxil.run.suite import updaters
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Step, Transcript


class ItemSubject:
    def __init__(self, item: LitItem, lit_name: str | None = None) -> None:
        """`lit_name` is for `dxil-lit`, whose items have no name or path of their own, and no rootdir."""
        self._item = item
        self._script = item if isinstance(item, ScriptItem) else None
        self._is_planned = item.config.pluginmanager.has_plugin(LIT_COMMAND)
        self.name = lit_name or item.nodeid

    @functools.cached_property
    def path(self) -> str:
        return str(self._script.new_test().getSourcePath()) if self._script else os.fspath(self._item.path)

    @property
    def roots(self) -> Sequence[str]:
        folder = self._item.home.folder
        suite = str(folder.suite.source_root) if folder else os.path.dirname(self.path)
        return [suite] if self._is_planned else [suite, str(self._item.config.rootpath)]

    @property
    def environment(self) -> Mapping[str, str]:
        return self._script.folder.config.environment if self._script else os.environ

    @property
    def timeout(self) -> float:
        if self._script:
            return self._item.home.runtime.runner.timeout_of(self._script.folder.config)
        return self._item.config.option.lit_timeout or 0

    @property
    def has_updaters(self) -> bool:
        return bool(self._script and updaters.updaters_of(self._item.home.runtime.suites.settings))

    def commands(self) -> Sequence[str]:
        outline = self._script.outline() if self._script else None
        return [line.text for line in outline.commands] if outline else []

    def run(self, *, keep_going: bool, overlay: Mapping[str, bytes], moved: Mapping[str, str]) -> Transcript:
        return self._item.run(Variant(files=overlay, moved=moved, keep_going=keep_going, record=keep_going))

    def find_generator(self, name: str) -> CheckGenerator | None:
        generator: CheckGenerator | None = self._item.ihook.pytest_lit_check_generator(name=name)
        return generator

    def extracted_again(self, text: bytes) -> bytes | None:
        from pytest_dxil.extract.record import is_unedited

        if not is_unedited(text):
            return None
        if self._is_planned:
            raise InputError("it is an extracted test, which only `pytest --lit-update` extracts again")
        from pytest_dxil.plugin.collect.extract import updated_test

        return updated_test(self._item, text)

    def call_updaters(self, step: Step, commands: Sequence[str], copy: str) -> None:
        assert self._script
        settings = self._item.home.runtime.suites.settings
        updaters.call_updaters(settings, self._script.new_test(), step, commands, copy)

    def tests_of_suite(self) -> Iterator[ItemSubject]:
        if not self._script:
            return
        runtime, own = self._item.home.runtime, self._script.folder
        for folder, names in _folders(self._script, Folder(own.suite, (), own.suite.config)):
            path = Path(folder.source_path)
            home = Home(runtime, path, path, folder)
            for name in names:
                yield ItemSubject(ScriptItem.from_parent(self._item.session, name=name, home=home))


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
        yield folder, [name for name in named if may_have_run_lines(Path(folder.source_path, name))]
    elif folder.has_scripts:
        yield folder, folder.select_by_suffix(files)
    for name in (name for name, is_folder in entries if is_folder and folder.searches(name) and name[0] != "."):
        inner = Folder(folder.suite, (*folder.parts, name), folder.config)
        if not item.home.runtime.suites.config_in(inner.source_path):
            yield from _folders(item, inner)
