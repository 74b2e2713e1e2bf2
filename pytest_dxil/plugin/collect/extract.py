"""Auto-extraction: one item for each EXTRACT directive in the folders that `dxc_extract_paths` names."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil import user_files
from pytest_dxil.compilers.dxc_drivers import Driver, Executables, InProcess
from pytest_dxil.errors import InputError
from pytest_dxil.extract import automatic, record
from pytest_dxil.extract.api import InexactResume
from pytest_dxil.plugin import private
from pytest_dxil.plugin.collect.folders import lit_folder_of
from pytest_dxil.plugin.options import EXTRA_ITEMS, is_updating
from pytest_dxil.plugin.protocol import Protocol
from pytest_dxil.plugin.results import Attacher
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.report.result import Result
from pytest_dxil.report.text import first_of
from pytest_dxil.run.suite.run_lines import Unsupported, read_directives
from pytest_dxil.transcript import Verdict

_SHOWN_DIFF_LINES = 40


class Extract:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        config.stash[EXTRA_ITEMS].append(self._items_of)
        Attacher.start(config)

    def _items_of(self, parent: pytest.Collector, path: str) -> list[pytest.Item]:
        directives = _directives(self.config, Path(path))
        if directives:
            Protocol.start(self.config)
            with contextlib.suppress(InputError):  # Each item will fail with it.
                folder = lit_folder_of(parent)
                runtime_of(self.config).dxc_users[folder and folder.config] = None
        return [ExtractItem.from_parent(parent, name=f"extract[{each.name}]", directive=each) for each in directives]


class ExtractItem(pytest.Item):
    def __init__(self, *, directive: automatic.Directive, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._directive = directive
        self.result: Result | None = None
        self.notes: dict[str, Any] = {}

    def runtest(self) -> None:
        self.result, self.notes = None, {}
        self._skip_with_the_shader()
        path = self._directive.test_path
        old = user_files.read(path) or b""
        new = _extracted(self, self._directive, old)
        if record.is_same_test(old, new):
            return
        if is_updating(self.config):
            from pytest_dxil.plugin.items import apply_change

            stored = user_files.read_replaceable(path, record.COMMAND, force=False)
            if apply_change(self, path, stored, automatic.replacement(path, stored, new)):
                if note := record.TestFile.parse(new, path).note:
                    self.warn(InexactResume(f"{path.name}: {note}"))
                return
        made_by, running = record.release_of(old), record.release_of(new)
        if made_by and running and made_by != running and record.is_unedited(old):
            cause = f"{path.name} was extracted with DXC {made_by}, and this is {running}: --lit-update refreshes it"
            raise private.skip_at_item(cause)
        lines = automatic.difference(old, new)
        lines = lines if self.config.get_verbosity() > 0 else first_of(lines, _SHOWN_DIFF_LINES)
        raise InputError("\n".join(lines), path)

    def _skip_with_the_shader(self) -> None:
        if folder := lit_folder_of(self):
            try:
                read_directives(folder.new_test(self.path.name), preamble=[":"])  # So that it needs no RUN line.
            except Unsupported as reason:
                raise private.skip_at_item(str(reason)) from None

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        error = excinfo.value
        if not isinstance(error, InputError):
            return super().repr_failure(excinfo, style)
        place = str(self.path), self._directive.line, error.cause.partition("\n")[0]
        self.result = Result(self.nodeid, Verdict.FAIL, path=place[0], line=place[1], reason=place[2])
        return private.plain_failure(*place, str(error).split("\n"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._directive.line - 1, f"{self.name} of {self.path.name}"


def updated_test(item: pytest.Item, data: bytes) -> bytes:
    """Return a failing extracted test brought up to date, or raise InputError if no edit is safe.

    For the test of a directive these are the bytes that its own item writes, which may be running in another worker.
    """

    def extracted(shader: Path) -> bytes | None:
        directives = _directives(item.config, shader) if shader.is_file() else []
        return next((_extracted(item, each, data) for each in directives if each.test_path == item.path), None)

    return automatic.updated(_compiler(item), item.path, data, extracted)


def _directives(config: pytest.Config, path: Path) -> list[automatic.Directive]:
    if path.suffix != ".hlsl":
        return []
    real = Path(os.path.realpath(path.parent), path.name)
    is_named = any(real.is_relative_to(os.path.realpath(each)) for each in config.getini("dxc_extract_paths"))
    return list(automatic.directives_of(path)) if is_named else []


def _extracted(item: pytest.Item, directive: automatic.Directive, stored: bytes) -> bytes:
    kept = b"" if item.config.getoption("lit_regenerate", False) else stored
    return directive.extract(_compiler(item), kept, for_harness=lit_folder_of(item) is None)


def _compiler(item: pytest.Item) -> Driver:
    runtime, folder = runtime_of(item.config), lit_folder_of(item)
    seconds = runtime.runner.timeout_of(folder.config) if folder else item.config.option.lit_timeout
    deadline = time.monotonic() + seconds if seconds else None
    if folder and item.config.option.lit_spawn and (dxc := runtime.dxc.executable(folder.config)):
        with contextlib.suppress(InputError):  # There is no dxopt beside it.
            return Executables(os.path.dirname(dxc), deadline=deadline)
    return InProcess(runtime.dxc.session(folder and folder.config), deadline=deadline)


PLUGIN = Extract
