"""`dxc`, through its library."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import ONLY_FRONT_END, library_options
from pytest_dxil.extract.shader import Shader
from pytest_dxil.features.trace.bisecting.changes import Change, Recorder
from pytest_dxil.features.trace.bisecting.subject import Subject, not_again
from pytest_dxil.features.trace.blame import Blame, find_blame
from pytest_dxil.features.trace.ending import Ending, Kind, of_compile
from pytest_dxil.features.trace.history import FRONT_END, History, Replay

_SPIRV_BANNER = re.compile(r"^; IR (?:before pass (.*)|after last pass)\n", re.MULTILINE)


class Dxc(Subject):
    name = "dxc"
    origin = FRONT_END
    prints_comments = False

    def __init__(self, compiler: InProcess, words: Sequence[str], cwd: str) -> None:
        words = [word for word in words if word != "2>&1"]  # DXC's harness has no shell, and ignores it.
        self._compiler, self._words, self._folder = compiler, words, Path(cwd)
        self._options = Options(words)
        if not self._options.input or self._options.has("link", "dumpbin", "recompile"):
            raise InputError("this dxc compiles no source")

    def history(self) -> list[Change]:
        return self._history

    def failure(self) -> str:
        if self._mode:
            return f"DXC fails in the front end: with -{self._mode} it runs no pass"
        if self._options.has("spirv"):
            return self._spirv_failure()
        if not self._blame:
            raise not_again(self.name)
        return str(self._blame)

    @property
    def _mode(self) -> str:
        return next((name for name in ONLY_FRONT_END if self._options.has(name)), "")

    @functools.cached_property
    def _history(self) -> list[Change]:
        if self._mode:
            raise InputError(f"with -{self._mode} DXC runs none, so look at the front end")
        recorder = Recorder()
        if self._options.has("spirv"):
            _, *rest = _SPIRV_BANNER.split(self._spirv("-fspv-print-all").said)
            for maker, text in zip(["", *rest[::2]], rest[1::2], strict=False):
                recorder.see(maker or "", text)
        elif not (self._blame and self._blame.is_front_end):
            for maker, text in History(self._replay, self._blame.stop if self._blame else None).texts():
                recorder.see("" if maker == FRONT_END else maker, text)
        return recorder.changes

    @functools.cached_property
    def _replay(self) -> Replay:
        shader = Shader(self._compiler, self._folder / self._options.input, self._words, relative_to=self._folder)
        return Replay(self._compiler, shader)

    @functools.cached_property
    def _blame(self) -> Blame | None:
        return find_blame(self._replay)

    def _spirv(self, option: str) -> Ending:
        words = library_options(self._words, self._folder)
        return of_compile(self._compiler, self._folder / self._options.input, [*words, option])

    def _spirv_failure(self) -> str:
        """The library returns these prints with its diagnostics, so a crash takes them with it."""
        if (front := self._spirv("-fcgl")).kind is not Kind.SUCCESS and self._spirv("-Vd").kind is front.kind:
            return f"DXC {front.kind.value} in the front end"
        ending = self._spirv("-fspv-print-all")
        if ending.kind is Kind.SUCCESS:
            raise not_again(self.name)
        last = _SPIRV_BANNER.findall(ending.said)[-1:]
        place = f"in the pass {last[0]}" if any(last) else "in SPIRV-Tools, after its front end"
        return f"DXC {ending.kind.value} {place}"
