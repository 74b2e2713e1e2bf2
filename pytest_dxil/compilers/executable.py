"""A compiler that is a program, and whose passes are seen by what it prints before and after each."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from pytest_dxil.checks.ir_diff import has_parts
from pytest_dxil.command import Command
from pytest_dxil.compilers.compiler import (
    Blame,
    Compiler,
    Ending,
    History,
    Kind,
    Pass,
    Stage,
    limit_after_hang,
    text_of,
)
from pytest_dxil.errors import InputError, os_error_as
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.program import ProgramTimeout, run_program
from pytest_dxil.system.exit_codes import is_crash, running_pass

_Self = TypeVar("_Self", bound="Executable")
_MOST_PRINTED_BYTES = 32 << 20
_ERROR = re.compile(r"^(?:\S.*: )?(?:error|LLVM ERROR): ", re.MULTILINE)
_LAST_WORDS = re.compile(r"^(?:PLEASE submit a bug|Stack dump)", re.MULTILINE)


class Print(NamedTuple):
    """The IR that a compiler printed before or after a pass."""

    maker: Pass
    is_before: bool
    text: str
    position: int
    """Of its banner, in all that the compiler said."""
    has_failed: bool = False


class Executable(Compiler):
    printing: tuple[str, ...]
    """The options that print what each pass is given, before and after it."""
    whole_scope: tuple[str, ...]
    function_scope: tuple[str, ...] = ()
    has_nested_passes = False

    def __init__(
        self,
        command: Command,
        seconds: float,
        input: str = "",
        source: bytes | None = None,
        expected: Ending | None = None,
    ) -> None:
        """`seconds` bounds each run. `source` is the standard input, or stands in for the file that `input` names."""
        self.command, self.seconds, self.input, self.expected = command, seconds, input, expected
        self.name, self.argv = command.name, tuple(without_options(command.argv, "o"))
        self.suffix = os.path.splitext(input)[1] or self.suffix
        self._source = source
        self._paused: dict[int, Executable] = {}

    @property
    def source(self) -> bytes:
        if self._source is not None or not self.input:
            return self._source or b""
        with os_error_as("cannot be read", self.input):
            return Path(self.command.cwd, self.input).read_bytes()

    def reading(self: _Self, source: bytes, arguments: Sequence[str] | None = None) -> _Self:
        command = self.command if arguments is None else replace(self.command, argv=(self.argv[0], *arguments))
        return type(self)(command, self.seconds, self.input, source)

    def with_argv(self: _Self, argv: Sequence[str]) -> _Self:
        """Return the same program on the same input, with other arguments."""
        return type(self)(replace(self.command, argv=tuple(argv)), self.seconds, self.input, self._source)

    def run(self, *more: str) -> Ending:
        with tempfile.TemporaryDirectory() as scratch:
            output, words, stdin = Path(scratch, "output"), list(self.argv), self._source or b""
            if self.input and self._source is not None:
                stand_in = Path(scratch, "input", os.path.basename(self.input))
                stand_in.parent.mkdir()
                stand_in.write_bytes(self._source)
                words, stdin = [str(stand_in) if word == self.input else word for word in words], b""
            end = words.index("--") if "--" in words else len(words)
            argv = self._writing(str(output), [*words[:end], *more]) + words[end:]
            env = {**self.command.env, "LLVM_DISABLE_SYMBOLIZATION": "1", "CLANG_CRASH_DIAGNOSTICS_DIR": scratch}
            try:
                done = run_program(
                    argv,
                    env=env,
                    cwd=self.command.cwd,
                    stdin=stdin,
                    seconds=self.seconds,
                    executable=self.command.executable,
                )
            except ProgramTimeout as late:
                return Ending(Kind.HANG, text_of(late.stderr))
            except LimitExceeded as error:
                raise InputError(str(error)) from None
            except OSError as error:
                raise InputError(f"{argv[0]} cannot be started: {error.strerror}") from None
            said, written = text_of(done.stderr), output.read_bytes() if output.exists() else b""
            return Ending(kind_of(done.exit_code, said), said, text_of(written or done.stdout))

    def passes(self) -> list[Pass]:
        return [each.maker for each in self._observed[1] if each.is_before]

    def history(self) -> History:
        return self._history

    def blame(self) -> Blame | None:
        ending, prints = self._observed
        if ending.kind is Kind.SUCCESS:
            return None
        if ending.kind is Kind.HANG:
            self.seconds = limit_after_hang(self.seconds)
        failing, breaking = self._failing(ending, prints), self.verify()
        if failing and breaking and (failing.name == breaking.name or self._is_verifier(failing)):
            failing = None
        blame = Blame(self.name, self.expected or self.run(), failing, breaking)
        if not blame.blamed:
            return replace(blame, place=self._place(ending, prints))
        return replace(blame, is_confirmed=self._repeats(blame.blamed, ending, is_broken=breaking is not None))

    def pause(self, at: Pass) -> Executable:
        if at.index not in self._paused:
            self._paused[at.index] = self._pause(at)
        return self._paused[at.index]

    def _pause(self, at: Pass) -> Executable:
        raise NotImplementedError

    def _writing(self, path: str, words: list[str]) -> list[str]:
        return [*words, "-o", path]

    def _spelt(self, options: Sequence[str]) -> Sequence[str]:
        """Return LLVM's options as this program takes them."""
        return options

    def _prints(self, said: str) -> Iterator[Print]:
        raise NotImplementedError

    def _is_verifier(self, maker: Pass) -> bool:
        return False

    def _place(self, ending: Ending, prints: list[Print]) -> str:
        """Return where it fails, given that no pass was running."""
        if not prints:
            raise InputError(f"{self.name} {ending.kind.value} before it shows any pass")
        raise InputError(f"{self.name} {ending.kind.value} outside the passes that it shows")

    def _printed(self, *more: str) -> tuple[Ending, list[Print]]:
        ending = self.run(*self._spelt(self.printing), *more)
        return ending, list(self._prints(_LAST_WORDS.split(ending.said, maxsplit=1)[0]))

    @functools.cached_property
    def _observed(self) -> tuple[Ending, list[Print]]:
        return self._observe()

    def _observe(self, *more: str) -> tuple[Ending, list[Print]]:
        ending, prints = self._printed(*more)
        wanted = self._checked(ending).kind is Kind.SUCCESS and self.expected and self.expected.output
        if wanted and ending.output != wanted:
            raise InputError(f"{self.name} gives other output than in the test when it prints its passes")
        return ending, prints

    @functools.cached_property
    def _scoped(self) -> tuple[list[Print], bool]:
        """Only a print of the whole module shows all that a pass did, but for a large module those are too many."""
        prints = self._observed[1]
        if not prints:
            raise InputError(f"{self.name} shows no pass when it is asked to")
        sizes = {each.maker.function: len(each.text) for each in prints}
        is_whole = len(prints) * sum(sizes.values()) < _MOST_PRINTED_BYTES
        options = self.whole_scope if is_whole else self.function_scope
        return self._observe(*self._spelt(options))[1] if options else prints, is_whole

    @functools.cached_property
    def _history(self) -> History:
        return self._history_of(*self._scoped)

    def _history_of(self, prints: list[Print], is_whole: bool) -> History:
        history, running, last = History(prints[0].text), list[Pass](), prints[0]
        for each in prints:
            # Between two prints of the module, all is the work of the innermost pass that is running.
            is_pair = last.is_before and not each.is_before
            if running and each.text and each.text != last.text and (is_pair or (is_whole and self.has_nested_passes)):
                history.add(self._stage(history, running[-1], last.text, each.text))
            elif each.is_before and not is_whole and each.text != last.text:
                history.see(each.text)
            running = self._running_after(running, each)
            last = each
        return history

    def _stage(self, history: History, maker: Pass, before: str, after: str) -> Stage:
        return Stage(maker, before, after)

    def _running_after(self, running: list[Pass], each: Print) -> list[Pass]:
        if not each.is_before:
            return running[:-1]
        return [*running, each.maker] if self.has_nested_passes else [each.maker]

    def _running_at(self, prints: list[Print], position: int) -> Pass | None:
        earlier = (each for each in prints if each.position < position)
        return next(reversed(functools.reduce(self._running_after, earlier, list[Pass]())), None)

    def _failing(self, ending: Ending, prints: list[Print]) -> Pass | None:
        if ending.kind is Kind.ERROR:
            error = _ERROR.search(ending.said)
            running = self._running_at(prints, error.start()) if error else None
            failed = next((each.maker for each in prints if each.has_failed), None)
            return running or (failed if not error else None) or self._running_at(prints, len(ending.said))
        if running := self._running_at(prints, len(ending.said)):
            return running
        # An analysis has no banner.
        dumped = running_pass(ending.said)
        return Pass(*dumped) if dumped and not re.search(r"Pass Manager|[(,]", dumped[0]) else None

    def _repeats(self, blamed: Pass, ending: Ending, *, is_broken: bool) -> bool:
        """Return whether a second run has the fault just after the pass, and not before."""
        if runs := self.stopped(blamed):
            if runs[0].kind is Kind.HANG:
                raise InputError(f"{self.name} is in the pass {blamed} when its time is up, but is as slow without it")
            return runs[0].kind is Kind.SUCCESS and runs[1].kind is not Kind.SUCCESS
        try:
            again = self.pause(blamed).run()
        except InputError:
            return False
        return again.kind is not Kind.SUCCESS if is_broken else again.kind is ending.kind

    def _around(self, at: Pass) -> tuple[Print, Print | None]:
        """Return the prints before a pass and after it."""
        prints = [each for each in self._scoped[0] if each.maker.index == at.index]
        if not prints:
            raise InputError(f"{self.name} does not show what the pass {at} is given")
        return prints[0], prints[1] if len(prints) > 1 else None

    def _own(self, prints: list[Print], blamed: Print) -> Pass:
        """Return the pass of `passes` that a print of another run stands for, where that run has more verifiers."""
        earlier = [each for each in prints if each.is_before and each.position <= blamed.position]
        place = blamed.maker.name, blamed.maker.function
        count = sum((each.maker.name, each.maker.function) == place for each in earlier)
        own = [each for each in self.passes() if (each.name, each.function) == place]
        return own[count - 1] if count <= len(own) else replace(blamed.maker, index=-1, number=None)

    def _best(self, at: Pass, candidates: Iterator[Executable]) -> Executable:
        """Return the first command that does what the pass did, or else the first that runs the pass."""
        after, usable = self._around(at)[1], None
        for candidate in candidates:
            ending, prints = candidate._observed
            if any(each.maker.name == at.name for each in prints):
                if not after or after.has_failed or has_parts(ending.output, after.text, at.function):
                    return candidate
                usable = usable or candidate
        if not usable:
            raise InputError(f"no command is known that runs the pass {at} alone")
        return usable


def kind_of(exit_code: int, said: str) -> Kind:
    # clang's driver outlives the crash of its compiler.
    if is_crash(exit_code) or (exit_code and "\nStack dump:" in "\n" + said):
        return Kind.CRASH
    return Kind.ERROR if exit_code else Kind.SUCCESS


def option_values(argv: Sequence[str], name: str) -> list[str]:
    """Return the values of `-name VALUE` and `-name=VALUE`, with one dash or two. `name` is a regex."""
    return re.findall(rf"\0--?(?:{name})[=\0]([^\0]*)", "\0".join(argv))


def without_options(argv: Sequence[str], name: str) -> list[str]:
    """Return the words but for those options and their values."""
    return re.sub(rf"\0--?(?:{name})[=\0][^\0]*", "", "\0".join(argv)).split("\0")
