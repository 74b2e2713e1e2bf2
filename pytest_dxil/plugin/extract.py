"""Auto-extraction: one item for each EXTRACT directive in the folders that `dxc_extract_paths` names."""

from __future__ import annotations

import difflib
import os
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.extract import automatic, record
from pytest_dxil.extract.compilers import InProcess
from pytest_dxil.extract.request import stored_request
from pytest_dxil.plugin.feature import Feature
from pytest_dxil.plugin.runtime import runtime_of

_SHOWN_DIFF_LINES = 40


class Extract(Feature):
    def extra_items(self, parent: pytest.Collector, path: str) -> list[pytest.Item]:
        return [
            ExtractItem.from_parent(parent, name=f"extract[{directive.name}]", directive=directive)
            for directive in _directives(self.config, Path(path))
        ]


class ExtractItem(pytest.Item):
    def __init__(self, *, directive: automatic.Directive, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._directive = directive
        self.notes: dict[str, Any] = {}

    def runtest(self) -> None:
        path = self._directive.test_path
        new = self._directive.extract(_compiler(self))
        old = record.read_if_there(path)
        if record.is_same_test(old, new):
            return
        if self.config.getoption("lit_update") or self.config.getoption("lit_update_diff"):
            from pytest_dxil.plugin.update import apply_change

            if apply_change(self, path, automatic.replacement(path, record.read_replaceable(path, force=False), new)):
                return
        raise InputError(self._difference(old, new), path)

    def _difference(self, old: bytes, new: bytes) -> str:
        if not old.strip():
            state = "is missing: pytest --lit-update writes it"
        elif record.is_unedited(old):
            state = "is stale: pytest --lit-update refreshes it"
        else:
            state = "was edited by hand: undo that, or remove the directive to keep the test as your own"
        stored, extracted = (data.decode(errors="replace").splitlines() for data in (old, new))
        diff = list(difflib.unified_diff(stored, extracted, "stored", "extracted", n=1, lineterm=""))
        if self.config.get_verbosity() < 1 and len(diff) > _SHOWN_DIFF_LINES:
            diff[_SHOWN_DIFF_LINES:] = [f"... and {len(diff) - _SHOWN_DIFF_LINES} more lines, which -v shows"]
        return "\n".join([f"the extracted test {state}", *diff])

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, InputError) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._directive.line - 1, f"{self.path.name}::{self.name}"


def updated_test(item: pytest.Item, data: bytes) -> bytes:
    """Return a failing extracted test brought up to date, or raise InputError if no edit is safe.

    For the test of a directive these are the bytes that its own item writes, which may be running in another worker.
    """
    path = item.path
    shader = path.parent / stored_request(record.TestFile.parse(data, path).arguments, path).shader
    owners = [each for each in _directives(item.config, shader) if each.test_path == path] if shader.is_file() else []
    new = owners[0].extract(_compiler(item)) if owners else automatic.rechecked(_compiler(item), path, data)
    return data if record.is_same_test(data, new) else automatic.replacement(path, data, new)


def _directives(config: pytest.Config, path: Path) -> list[automatic.Directive]:
    if path.suffix != ".hlsl":
        return []
    real = Path(os.path.realpath(path.parent), path.name)
    is_named = any(real.is_relative_to(os.path.realpath(each)) for each in config.getini("dxc_extract_paths"))
    return list(automatic.directives_of(path)) if is_named else []


def _compiler(item: pytest.Item) -> InProcess:
    return InProcess(runtime_of(item.config).dxc.session(None))


FEATURE = Extract
