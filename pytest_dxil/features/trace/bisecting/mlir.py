"""`mlir-opt`."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.bisecting.changes import Change, Recorder
from pytest_dxil.features.trace.bisecting.subject import Subject, not_again, placed
from pytest_dxil.features.trace.ending import Kind
from pytest_dxil.features.trace.rerun import Executable, Rerun

_PRINTING = [f"-mlir-{each}" for each in ("print-ir-before-all", "print-ir-after-all", "print-ir-module-scope")]
_BANNER = re.compile(
    r"^// -----// IR Dump (Before|After) .*?( Failed)? \(([-\w]*)\) \('[^']*' operation(?:: @(.*))?\) //-+ //\n", re.M
)
_DIAGNOSTIC = re.compile(r"^(?:\S.*: (?:error|warning|remark): |PLEASE submit a bug|Stack dump)", re.MULTILINE)


class _Print(NamedTuple):
    is_before: bool
    has_failed: bool
    name: str
    symbol: str
    text: str


class MlirOpt(Subject):
    origin = "the input"

    def __init__(self, executable: Executable) -> None:
        self.name = executable.command.name
        self._executable = executable

    def history(self) -> list[Change]:
        if self._rerun.kind is Kind.HANG:
            raise InputError(f"{self.name} does not end in {self._executable.seconds:g} s as it prints its passes")
        recorder = Recorder()
        running: list[str] = []  # A pass may run a pipeline of its own.
        for each in self._prints():
            if not each.is_before:
                recorder.see(each.name, each.text)
                del running[-1:]
                continue
            if running:
                recorder.see(running[-1], each.text)
            else:
                recorder.start_again(each.text)
            running.append(each.name)
        return recorder.changes

    def failure(self) -> str:
        kind = self._rerun.kind
        if kind is Kind.SUCCESS:
            raise not_again(self.name)
        running: list[_Print] = []
        failed: list[_Print] = []
        for each in self._prints():
            running = [*running, each] if each.is_before else running[:-1]
            failed += [each] * each.has_failed
        guilty = failed[:1] if kind is Kind.ERROR else running[-1:]
        if not guilty:
            return f"{self.name} {kind.value} outside its passes"
        return placed(self.name, kind, guilty[0].name, guilty[0].symbol)

    @functools.cached_property
    def _rerun(self) -> Rerun:
        return self._executable.run([*_PRINTING, "-mlir-disable-threading"])

    def _prints(self) -> Iterator[_Print]:
        said = self._rerun.said
        for banner, following in itertools.pairwise([*_BANNER.finditer(said), None]):
            assert banner
            text = _DIAGNOSTIC.split(said[banner.end() : following.start() if following else None])[0]
            yield _Print(banner[1] == "Before", bool(banner[2]), banner[3], banner[4] or "", text)
