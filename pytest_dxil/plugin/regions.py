"""Makes an item of each file that `dxil_generated_files` names. It fails while the file's regions are stale."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.diff import unified
from pytest_dxil.dxil import regions
from pytest_dxil.errors import InputError
from pytest_dxil.plugin.options import ini_folder, is_updating, path_setting
from pytest_dxil.report.text import first_of
from pytest_dxil.system.quoting import to_paste

_DIFF_LINES_SHOWN = 200


class RegionsItem(pytest.Item):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.notes: dict[str, Any] = {}

    def runtest(self) -> None:
        try:
            refreshed = self._refresh()
            if refreshed.new == refreshed.old:
                return
            if is_updating(self.config):
                from pytest_dxil.plugin.items import apply_change

                if apply_change(self, self.path, refreshed.old, refreshed.new):
                    return
        except InputError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        pytest.fail(self._stale(refreshed), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"generated regions of {self.path.name}"

    def _refresh(self) -> regions.Refreshed:
        if not self.path.is_file():
            raise InputError("dxil_generated_files names this, but no such file has a tag", self.path)
        formatter = regions.Formatter(self.config.getini("dxil_formatter"), str(ini_folder(self.config)))
        refreshed = regions.refresh(str(self.path), path_setting(self.config, "dxc_source"), formatter)
        if not refreshed.regions:
            raise InputError("dxil_generated_files names this file, but it has no <py::lines('NAME')> tag", self.path)
        return refreshed

    def _stale(self, refreshed: regions.Refreshed) -> str:
        here = self.config.invocation_params.dir
        name = str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)
        old, new = (data.decode(errors="replace").splitlines() for data in (refreshed.old, refreshed.new))
        diff = [f"--- {name}", f"+++ {name} (generated)", *unified(old, new)] if old != new else []
        diff = diff if self.config.get_verbosity() > 0 else first_of(diff, _DIFF_LINES_SHOWN)
        source = self.config.getoption("dxc_source")
        command = to_paste(["pytest", "--lit-update", *([f"--dxc-source={source}"] if source else []), name])
        shown = diff or ["only line endings, or bytes that are not UTF-8, differ"]
        return "\n".join([f"{name}: its generated regions are stale", *shown, f"to update it: {command}"])


class RegionsFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield RegionsItem.from_parent(self, name="regions")


class Regions:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Any:
        return RegionsFile.from_parent(parent, path=file_path) if file_path in self._files else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Any:
        # Sources are mostly outside `testpaths`, where pytest does not look. They join before -k and shards choose.
        collected = {item.path for item in items if isinstance(item, RegionsItem)}
        for path in self._files:
            if path not in collected and self._is_asked_for(path):
                items.extend(session.genitems(RegionsFile.from_parent(session, path=path)))
        return (yield)

    def _is_asked_for(self, path: Path) -> bool:
        config = self.config

        def is_under(names: list[str]) -> bool:
            return any(path.is_relative_to(os.path.normpath(config.invocation_params.dir / name)) for name in names)

        whole_run = config.args_source != config.ArgsSource.ARGS and config.invocation_params.dir == ini_folder(config)
        return (whole_run or is_under(config.args)) and not is_under(config.getoption("ignore") or [])

    @cached_property
    def _files(self) -> dict[Path, None]:
        """The files in order. An entry that finds none stays as it is, and its item fails."""
        folder = ini_folder(self.config)
        files: list[Path] = []
        for entry in self.config.getini("dxil_generated_files"):
            names = [] if (folder / entry).is_file() else sorted(glob.glob(entry, root_dir=folder, recursive=True))
            files += [folder / name for name in names if _may_have_regions(folder / name)] or [folder / entry]
        return dict.fromkeys(Path(os.path.normpath(file)) for file in files)


def _may_have_regions(path: Path) -> bool:
    try:
        return path.is_file() and b"<py::lines" in regions.read(str(path))
    except InputError:
        return True  # Its item tells the cause.


PLUGIN = Regions
