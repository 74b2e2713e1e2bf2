"""`opt`, `llc` and `clang`."""

from __future__ import annotations

import functools
import itertools
import re
import time
from collections.abc import Iterable, Iterator

from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.bisecting.changes import Change, Recorder, differences, parts_of
from pytest_dxil.features.trace.bisecting.subject import Subject, not_again, on_function, placed
from pytest_dxil.features.trace.ending import Kind
from pytest_dxil.features.trace.rerun import Executable, Rerun
from pytest_dxil.system.exit_codes import running_pass

_BANNER = re.compile(r"^(?:[#;] )?\*\*\* IR (.*) \*\*\*.*\n", re.MULTILINE)
_DUMP = re.compile(r"Dump (?:At Start|Before .*|After (?P<name>.+?)(?: on .*)?)")
_NOT_PRINTED = (" omitted because no change", " filtered out")
_TITLED = re.compile(r"(?P<title>.*) \((?P<argument>[a-z][-\w]*)\)")
_NUMBERED = re.compile(r"^BISECT: running pass \(\d+\) (.+?) on ", re.MULTILINE)
_ANNOUNCED = re.compile(
    r"^ *Running pass: (?P<name>.+?) on (?:loop .* in function |\()?(?P<function>[^\s()[]*)"
    r"|Executing Pass '(?P<old_name>.+)' on (?:Function '(?P<old_function>.*)')?",
    re.MULTILINE,
)
_ERROR = re.compile(r"^(?!Running pass).*(?:error|ERROR): ", re.MULTILINE)
_BROKEN = re.compile(r'Broken \w+ found after pass "?([^",]+)')
_OTHER_OUTPUT = re.compile(r"-*(?:filetype=)?(?:obj|null)|-+(?:stop-before|stop-after|run-pass)(?:=.*)?")
_MOST_PRINTED_BYTES = 32 << 20
_SEARCH_SECONDS = 120


class Opt(Subject):
    origin = "the input"
    _printing: tuple[str, ...] = ("-print-changed",)
    _announcing: tuple[str, ...] = ("-debug-pass-manager", "-debug-pass=Executions")
    _verifying: tuple[str, ...] = ("-verify-each",)

    def __init__(self, executable: Executable) -> None:
        self.name = executable.command.name
        self._executable = executable

    def history(self) -> list[Change]:
        return self._history

    def failure(self) -> str:
        rerun = self._executable.run(self._announcing)
        if rerun.kind is Kind.SUCCESS:
            raise not_again(self.name)
        if "Broken " in rerun.said and self._verifying:  # The verifier only finds what another pass did.
            said = self._executable.run([*self._announcing, *self._verifying]).said
            if broken := _BROKEN.search(said):
                function = (_last_announced(said[: broken.start()]) or ("", ""))[1]
                return f"{self.name} fails verification after the pass {broken[1]}{on_function(function)}"
        error = _ERROR.search(rerun.said) if rerun.kind is Kind.ERROR else None
        place = running_pass(rerun.said) or _last_announced(rerun.said[: error.start() if error else None])
        return placed(self.name, rerun.kind, *place) if place else f"{self.name} {rerun.kind.value} before any pass"

    @property
    def _makes_assembly(self) -> bool:
        return False

    @functools.cached_property
    def _history(self) -> list[Change]:
        """Only a print of the whole module shows all that a pass did, but for a large module those are too many."""
        first = list(_prints(self._run(*self._printing)))
        is_small = len(first) * max((len(text) for _, text in first), default=0) < _MOST_PRINTED_BYTES
        recorder = Recorder(as_assembly=self._makes_assembly)
        scope = "-print-module-scope" if is_small else "-print-loop-func-scope"
        for maker, text in _prints(self._run(*self._printing, scope)):
            recorder.see(maker, text, is_whole=text.startswith("; ModuleID"))
        return recorder.changes

    def _run(self, *options: str) -> Rerun:
        rerun = self._executable.run(self._spelt(options))
        if rerun.kind is Kind.HANG:
            raise InputError(f"{self.name} does not end in {self._executable.seconds:g} s with {' '.join(options)}")
        if refusal := re.search(r"Unknown command line argument '[^']*'", rerun.said):
            raise InputError(f"{self.name} says: {refusal[0]}")
        return rerun

    def _spelt(self, options: Iterable[str]) -> list[str]:
        return list(options)


class Llc(Opt):
    """No pass prints assembly. So that is seen by skipping all passes after one, with `-opt-bisect-limit`."""

    origin = "the input, or a pass that cannot be skipped"
    # In this pass manager `-print-changed` misses the passes on IR.
    _printing: tuple[str, ...] = ("-print-after-all", "-print-before=pre-isel-intrinsic-lowering")
    _announcing: tuple[str, ...] = ("-debug-pass=Executions",)
    _verifying = ()

    def views(self, function: str | None) -> Iterator[Iterable[Change]]:
        if self._makes_assembly:
            yield self._changes_of_output(function)
        yield from super().views(function)

    @property
    def _makes_assembly(self) -> bool:
        return not any(map(_OTHER_OUTPUT.fullmatch, self._executable.command.argv))

    @functools.cached_property
    def _optional_passes(self) -> list[str]:
        return _NUMBERED.findall(self._run("-opt-bisect-limit=-1").said)

    def _changes_of_output(self, function: str | None) -> Iterator[Change]:
        deadline = time.monotonic() + _SEARCH_SECONDS

        @functools.cache
        def output(count: int) -> dict[str, str]:
            if time.monotonic() > deadline:
                raise InputError(f"{_SEARCH_SECONDS} s are not enough for {len(self._optional_passes)} passes")
            rerun = self._run(f"-opt-bisect-limit={count}")
            if rerun.kind is not Kind.SUCCESS:
                raise InputError(f"{self.name} {rerun.kind.value} with -opt-bisect-limit={count}")
            return {name: part for name, part in parts_of(rerun.output).items() if function in (None, name)}

        def between(start: int, end: int) -> Iterator[Change]:
            if end - start == 1:
                yield from differences(self._optional_passes[start], output(start), output(end))
            elif output(start) != output(end):
                yield from between((start + end) // 2, end)
                yield from between(start, (start + end) // 2)

        yield from between(0, len(self._optional_passes))
        yield from differences("", {}, output(0))


class Clang(Llc):
    _printing = ("-print-changed",)

    def __init__(self, executable: Executable) -> None:
        super().__init__(executable)
        to_compiler = ("-Xclang",) * ("-cc1" not in executable.command.argv)
        self._announcing = (*to_compiler, "-fdebug-pass-manager", "-mllvm", "-debug-pass=Executions")
        self.origin = "the front end" + ", or a pass that cannot be skipped" * self._makes_assembly

    def failure(self) -> str:
        return super().failure().replace(" before any pass", " in the front end")

    @property
    def _makes_assembly(self) -> bool:
        argv = self._executable.command.argv
        return "-S" in argv and "-emit-llvm" not in argv

    def _spelt(self, options: Iterable[str]) -> list[str]:
        return [word for option in options for word in ("-mllvm", option)]


def _prints(rerun: Rerun) -> Iterator[tuple[str, str]]:
    """Yield each pass that printed, and its print. The name is empty for the print before all passes."""
    said = re.split(r"^(?:PLEASE submit a bug|Stack dump)", rerun.said, flags=re.MULTILINE)[0]
    banners = [*_BANNER.finditer(said), None]
    for banner, following in itertools.pairwise(banners):
        if banner and (dump := _DUMP.fullmatch(banner[1])) and not banner[1].endswith(_NOT_PRINTED):
            yield _short(dump["name"] or ""), said[banner.end() : following.start() if following else None]


def _short(name: str) -> str:
    """All targets' instruction selectors print the argument of one of them, so those keep their titles."""
    titled = _TITLED.fullmatch(name)
    return titled["title" if titled["argument"].endswith("-isel") else "argument"] if titled else name


def _last_announced(said: str) -> tuple[str, str] | None:
    announced = [(name or old, function or of_old) for name, function, old, of_old in _ANNOUNCED.findall(said)]
    return announced[-1] if announced else None
