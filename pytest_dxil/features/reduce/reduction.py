"""One reduction: the cuts that fit the input's language, on all cores, and the test file that holds the result."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pytest_dxil import user_files
from pytest_dxil.checks.paused import defused, run_word
from pytest_dxil.compilers.compiler import Compiler, Kind, text_of
from pytest_dxil.compilers.dxc import Dxc, Dxopt
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, CompilerHung, Driver, InProcess
from pytest_dxil.compilers.executable import Executable, option_values
from pytest_dxil.dxc import jobs
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import encoding_hint, portable_path
from pytest_dxil.extract.reduced import mended
from pytest_dxil.features.bisect.check import Finding
from pytest_dxil.features.reduce import goal as goals
from pytest_dxil.features.reduce import pipeline, reducers
from pytest_dxil.process.program import interrupt_programs
from pytest_dxil.reduce import hlsl, mlir, module
from pytest_dxil.reduce.search import Search, Workers, line_count, statement_cuts

_DIRECTIVE = re.compile(r"^[ \t]*(?://|;+|#)[ \t]*[A-Z][-\w]*:.*\n?", re.MULTILINE)
_FILE_NAME = re.compile(r"^ *(?:; ModuleID|source_filename) = .*\n", re.MULTILINE)
_SEARCH_PATH = re.compile(r"-(?:I|i(?:nternal-(?:externc-)?i)?system|iquote)(.*)")
_AROUND_NAME = re.compile(r"\\b|\(\?<?!\(.*?\)\)")
_READABLE_LINES = 12
"""C-Vise takes minutes for any input, which source code this short is not worth."""
_COMMENTS = {".ll": ";", ".mir": "#"}


class Progress(Protocol):
    def begin(self, goal: str, text: str) -> None:
        """`goal` says what must go on happening."""

    def tried(self, better: str | None) -> None:
        """`better` is the file to write, if there is a new one."""

    def note(self, text: str) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    output: Path
    keep: re.Pattern[str] | None
    test: str | None
    seconds: float
    jobs: int
    reducer: str | None
    """The program to use in place of the one that we would find, or `none`."""
    progress: Progress


class Subject(NamedTuple):
    """What is to be reduced."""

    path: Path
    compiler: Compiler | None = None
    """None if only the user's command knows how to compile it."""
    program: str = ""
    """The word by which a RUN line starts the compiler."""
    config: Any = None
    """The lit config, if it is a test."""
    finding: Finding | None = None
    """What is behind its failed CHECK line."""
    script: str = ""
    """The RUN lines that ran."""


def reduce(subject: Subject, settings: Settings) -> None:
    compiler, keep = subject.compiler, settings.keep
    reduction = Reduction(subject, settings)
    if settings.test:
        reduction.by_command(goals.users_test(settings.test, reduction.file_name, settings.seconds))
        return
    assert compiler
    expected = compiler.expected
    first = expected if expected and expected.kind is Kind.HANG else compiler.run()
    if expected and expected.kind is not first.kind:
        raise InputError(
            f"{compiler.name} {expected.kind.value} in the test, but {first.kind.value} when it is run again"
        )
    if first.kind is not Kind.SUCCESS:
        reduction.by_goal(goals.of_failure(compiler, first, keep))
    elif keep:
        reduction.by_goal(goals.of_output(compiler, first, keep))
    elif subject.finding:
        reduction.by_goal(goals.of_finding(subject.finding, first))
    else:
        raise InputError(f"the compiler does not fail on it, so {goals.SAY_WHAT_TO_KEEP}")


class Reduction:
    """`compiler` and `text` are the best so far."""

    def __init__(self, subject: Subject, settings: Settings) -> None:
        compiler, path = subject.compiler, subject.path
        self.compiler, self._subject, self._settings = compiler, subject, settings
        self._suffix = _language_of(compiler, path)
        self._local, self._sessions = threading.local(), list[Session]()
        self._source = self._readable(compiler.source if compiler else user_files.read(path) or b"")
        self.text = _DIRECTIVE.sub("", self._source).lstrip("\n")
        self._has_run_line = compiler is not None
        self.file_name = path.with_suffix(".ll").name if path.suffix == ".bc" else path.name
        self._is_sound = goals.as_sound_as(compiler)

    def by_goal(self, goal: goals.Goal) -> None:
        def shows_it(smaller: Compiler) -> bool:
            with contextlib.suppress(InputError):  # Such as a pass that is no longer in the pipeline.
                return goal.holds(smaller) and self._is_sound(smaller)
            return False

        def holds(arguments: Sequence[str], text: str) -> bool:
            return shows_it(self._with(arguments, text))

        def holds_for(text: str) -> bool:
            return holds(self._arguments, text)

        def shrink_command(workers: Workers) -> None:
            if self.compiler and goal.may_drop_options:
                fewest = pipeline.shrink(self.compiler, functools.partial(holds, text=self.text), workers)
                self._take(self._with(fewest, self.text), self.text)

        assert self.compiler
        self._settings.progress.begin(goal.words, self._source)
        paused = pipeline.alone(self.compiler, goal.passes)
        if alone := next(filter(shows_it, paused), None):
            self._take(alone, _FILE_NAME.sub("", text_of(alone.source)).lstrip("\n"))
        elif holds_for(self.text):
            self._take(self.compiler.reading(self.text.encode(errors="surrogateescape")), self.text)
        else:
            raise InputError("that does not happen to a copy of the input without its RUN and CHECK lines")
        with self._workers() as workers:
            shrink_command(workers)
            self._cut(holds_for, workers)
            shrink_command(workers)
        self._confirm(holds_for)

    def by_command(self, test: Callable[[str], bool]) -> None:
        """Shrink while `test` takes each text as it would be saved. If it needs the input's directives, they stay."""
        if not test(self._source):
            raise InputError("--test does not exit with 0 on the input itself, within --timeout")
        if test(""):
            raise InputError("--test exits with 0 on an empty file too. It must read the file that %s stands for")
        if not (self._has_run_line and test(self._file_of(self.text))):
            self.text, self._has_run_line = self._source, False

        def holds(text: str) -> bool:
            is_sound = not self.compiler or self._is_sound(self._with(self._arguments, text))
            return is_sound and test(self._file_of(text))

        self._settings.progress.begin("the command exits with 0", self._source)
        self._take(self.compiler, self.text)
        with self._workers() as workers:
            self._cut(holds, workers)
        self._confirm(holds)

    def _take(self, compiler: Compiler | None, text: str) -> None:
        self.compiler, self.text = compiler, text
        self._settings.progress.tried(self._file_of(text))

    def _confirm(self, holds: Callable[[str], bool]) -> None:
        if not holds(self.text):
            raise InputError("the result does not show it when it is tried again, so the failure comes and goes")

    def _cut(self, holds: Callable[[str], bool], workers: Workers) -> None:
        def on_trial(better: str | None) -> None:
            self._settings.progress.tried(None if better is None else self._file_of(better))

        compiler = self.compiler
        if isinstance(compiler, Dxopt) and not isinstance(compiler, Dxc):
            driver = compiler.driver
            search = Search(
                self.text, holds, mend=lambda text: mended(self._own(driver), text), on_trial=on_trial, workers=workers
            )
            module.shrink(search)
        else:
            search = Search(self.text, holds, on_trial=on_trial, workers=workers)
            if self._suffix in (".ll", ".mir", ".mlir"):
                is_done = self._run_reducer(search)
                if self._suffix == ".mlir":  # mlir-reduce only deletes what nothing uses.
                    mlir.shrink(search)
                elif not is_done:
                    search.run([statement_cuts])
            else:
                hlsl.shrink(search, self._preprocessed())
                if self._settings.reducer or line_count(search.best) > _READABLE_LINES:
                    self._run_reducer(search)
        self.text = search.best

    def _run_reducer(self, search: Search) -> bool:
        """Return whether the field's reducer for this language has run to its end."""
        settings, name = self._settings, reducers.name_for(self._suffix)
        if not name or settings.reducer == "none":
            return False
        command = self.compiler.command if isinstance(self.compiler, Executable) else None
        if not (path := reducers.find(settings.reducer or name, None if settings.reducer else command)):
            if settings.reducer:
                raise InputError(f"there is no program {settings.reducer}")
            settings.progress.note(f"There is no {name} beside the compiler or on PATH. It may cut more.")
            return False
        target = [word for word in self._arguments if re.fullmatch(r"--?m(?:triple|arch|cpu|attr)=.*", word)]
        reducer = reducers.Reducer(path, self._suffix, target if self._suffix == ".mir" else ())
        if cause := reducers.run(reducer, search, lambda text: _FILE_NAME.sub("", text).lstrip("\n"), settings.jobs):
            settings.progress.note(f"{name} gave up, so simpler cuts are made: {cause}")
        return not cause

    @contextlib.contextmanager
    def _workers(self) -> Iterator[Workers]:
        executor = ThreadPoolExecutor(self._settings.jobs)
        try:
            yield Workers(executor, self._settings.jobs)
        finally:
            # A trial that is no longer needed may hang.
            executor.shutdown(wait=False, cancel_futures=True)
            interrupt_programs()
            for session in list(self._sessions):
                session.close()
            executor.shutdown()
            while self._sessions:
                self._sessions.pop().close()

    def _own(self, driver: Driver) -> InProcess:
        """Each worker has a process of its own for DXC's library."""
        assert isinstance(driver, InProcess)
        if threading.current_thread() is threading.main_thread():
            return driver
        if not hasattr(self._local, "session"):
            self._local.session = Session(driver.session.choice, driver.session.env)
            self._sessions.append(self._local.session)
        return replace(driver, session=self._local.session)

    @property
    def _arguments(self) -> Sequence[str]:
        return self.compiler.argv[1:] if self.compiler else ()

    def _with(self, arguments: Sequence[str], text: str) -> Compiler:
        assert self.compiler
        smaller = self.compiler.reading(text.encode(errors="surrogateescape"), arguments)
        if isinstance(smaller, Dxopt):
            smaller.driver = self._own(smaller.driver)
        return smaller

    def _readable(self, source: bytes) -> str:
        """Return the input as text that the cuts can read."""
        compiler = self.compiler
        if isinstance(compiler, Dxopt) and not isinstance(compiler, Dxc):
            try:
                return compiler.driver.reprinted(source)
            except (CompilerFailed, CompilerHung) as failure:
                raise InputError(f"DXC cannot read this module: {failure.cause}") from None
        if source.startswith(reducers.BITCODE):
            source = reducers.disassembled(source, compiler.command if isinstance(compiler, Executable) else None)
        if b"\0" in source:
            raise InputError(f"only text and LLVM's bitcode can be reduced.{encoding_hint(self._subject.path)}")
        return source.decode("utf-8-sig", errors="surrogateescape").replace("\r\n", "\n")

    def _preprocessed(self) -> str | None:
        compiler = self.compiler
        if isinstance(compiler, Dxc):
            with contextlib.suppress(CompilerFailed, CompilerHung):
                driver, words, folder = self._own(compiler.driver), compiler.argv[1:-1], compiler.cwd.absolute()
                return text_of(driver.call(jobs.preprocessed, compiler.input, words, cwd=folder) or b"")
        elif compiler and (ending := compiler.run("-E", "-P")).kind is Kind.SUCCESS:
            return ending.output
        return None

    def _file_of(self, text: str) -> str:
        if not (self.compiler and self._has_run_line):
            return text
        line = " ".join([*self._program, *self._run_words(self.compiler, "#include" in text)])
        if re.search(r"[\r\n]", line):
            raise InputError("an option that holds a line break cannot be recorded in a RUN line")
        body = f"\n{defused(text)}" if self._suffix == ".ll" else text
        return f"{_COMMENTS.get(self._suffix, '//')} RUN: {line}\n{body}"

    @functools.cached_property
    def _program(self) -> list[str]:
        """A variable that the test's RUN line sets may matter, so it is set again."""
        compiler, program = self._subject.compiler, self._subject.program
        if not isinstance(compiler, Executable):
            return [program]
        names = re.findall(r"(?<![-\w=])(\w+)=", self._subject.script)
        changed = [f"{name}={value}" for name, value in compiler.command.env.items() if name in names]
        named = self._named(compiler.argv[0])
        if compiler.family == "clang" and "%clang_cc1" in self._substitutions:  # Clang's suite forbids other spellings.
            named = "%clang_cc1" if "-cc1" in compiler.argv else "%clang"
        return [*(["env"] if changed else []), *map(self._named, changed), named if named[0] == "%" else program]

    @functools.cached_property
    def _substitutions(self) -> dict[str, str]:
        """Those of the config that have a name such as `%shlibdir`, without the regex that lit puts around it."""
        pairs = getattr(self._subject.config, "substitutions", ())
        names = ((re.fullmatch(r"%[-\w]+", _AROUND_NAME.sub("", str(key))), value) for key, value in pairs)
        return {name[0]: value for name, value in names if name and isinstance(value, str)}

    def _run_words(self, compiler: Compiler, includes: bool) -> Iterator[str]:
        """Folders to search are kept only if the text still includes something."""
        if not isinstance(compiler, Dxc | Executable):
            yield from ("%s", *map(run_word, compiler.argv[1:]))
            return
        cwd = compiler.cwd if isinstance(compiler, Dxc) else compiler.command.cwd
        beside = ["-I", os.path.dirname(compiler.input) or os.curdir] if isinstance(compiler, Dxc) else []
        words = iter([*beside, *compiler.argv[1:]])
        for word in words:
            if path := _SEARCH_PATH.fullmatch(word):
                folder = os.path.abspath(os.path.join(cwd, path[1] or next(words, "")))
                if includes:
                    yield from (word.removesuffix(path[1]), self._named(folder, is_folder=True))
            elif word != "-cc1" or self._program[-1] != "%clang_cc1":
                yield "%s" if word == compiler.input else self._named(word)
        modes = (*option_values(compiler.argv, "driver-mode"), compiler.name[-3:].lower())
        if "dxc" not in modes:
            yield "-o -" if compiler.input else "-o - < %s"

    def _named(self, word: str, *, is_folder: bool = False) -> str:
        """Return a word of a RUN line, with the config's name for a path of this machine, if it has one."""
        for name, path in sorted(self._substitutions.items(), key=lambda each: -len(each[1])):
            before, found, after = word.partition(path or "\0")
            if found and os.path.isabs(path) and before[-1:] in ("", "=") and after[:1] in ("", "/", "\\"):
                return (run_word(before) if before else "") + name + (run_word(after) if after else "")
        way = portable_path(word, self._settings.output.parent) if is_folder else ""
        is_near = way and os.path.abspath(self._settings.output.parent / way) == word
        return f"%S/{run_word(way)}" if is_near else run_word(word)


def _language_of(compiler: Compiler | None, path: Path) -> str:
    """Return the usual suffix of the input's language."""
    if not compiler:
        return ".ll" if path.suffix == ".bc" else path.suffix
    if compiler.family == "llc" and "mir" in (compiler.suffix[1:], *option_values(compiler.argv, "x")):
        return ".mir"
    if compiler.family == "clang":
        return ".ll" if compiler.suffix == ".bc" else compiler.suffix
    return {"dxc": ".hlsl", "mlir-opt": ".mlir"}.get(compiler.family, ".ll")
