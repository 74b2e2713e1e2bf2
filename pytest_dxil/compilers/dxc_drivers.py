"""The two ways to reach DXC: its library, or its executables."""

from __future__ import annotations

import copy
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pytest_dxil.dxc import jobs
from pytest_dxil.dxc.com import ComError, ends_in_fault, explain_codes
from pytest_dxil.dxc.session import LibraryCrashed, Session
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LIBRARY_CALL_SECONDS, LimitExceeded
from pytest_dxil.process.isolation import ChildCrashed
from pytest_dxil.process.program import run_program
from pytest_dxil.system.exit_codes import ending_of

_Result = TypeVar("_Result")


class CompilerFailed(InputError):
    """DXC refused its input or crashed. The cause is in its own words, where it had any."""


class CompilerCrashed(CompilerFailed):
    """DXC's process died, or its library gave up on an internal error."""


class CompilerHung(InputError):
    """No CompilerFailed, since a timeout may say nothing about the input and must end the whole extraction."""


class Driver(Protocol):
    """A shader is compiled from its own folder, so that no path of this machine reaches the IR."""

    @property
    def seconds(self) -> float | None:
        """The limit of each call."""

    def limited(self, seconds: float | None) -> Driver:
        """Return a driver with this limit for each call, in place of a deadline. None changes nothing."""

    def validate(self, module: bytes) -> str:
        """Return what DXIL's validator says of LLVM text, or nothing if it cannot be asked."""

    def print(self, shader: Path, options: Sequence[str]) -> str:
        """Return what `dxc` prints."""

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        """Return what `dxc -Fo` writes."""

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        """Return what `dxopt` prints."""

    def reading(self, source: bytes) -> Driver:
        """Return a compiler that takes `source` for the content of the shader that it is given."""


@dataclass(frozen=True, slots=True)
class InProcess:
    session: Session
    deadline: float | None = None
    seconds: float | None = None
    """For each call, if there is no deadline."""
    source: bytes | None = None
    decides_a_test: bool = False
    """A crash then says whether it repeats alone."""

    def reading(self, source: bytes) -> InProcess:
        return replace(self, source=source)

    def limited(self, seconds: float | None) -> InProcess:
        return replace(self, deadline=None, seconds=seconds) if seconds else self

    def validate(self, module: bytes) -> str:
        return text_of(self.call(jobs.validation_errors, module) or b"")

    def print(self, shader: Path, options: Sequence[str]) -> str:
        return text_of(self._compile(shader, options)[1])

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        return self._compile(shader, options)[0]

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        return text_of(self.call(jobs.optimize, module, flags))

    def call(self, job: Callable[..., _Result], *args: Any, cwd: Path | None = None) -> _Result:
        deadline = self.deadline
        if deadline is None and self.seconds:
            self.session.check()  # The time to load the library is not the call's.
            deadline = time.monotonic() + self.seconds
        try:
            call = self.session.run if self.decides_a_test else self.session.call
            return call(job, *args, deadline=deadline, cwd=str(cwd) if cwd else None)
        except LibraryCrashed as crash:
            raise CompilerCrashed(f"{_ending('DXC', crash.exit_code, crash.stderr)}, and {crash.note}") from None
        except ChildCrashed as crash:
            raise CompilerCrashed(_ending("DXC", crash.exit_code, crash.stderr)) from None
        except ComError as error:
            raise (CompilerCrashed if ends_in_fault(error.code) else CompilerFailed)(str(error)) from None
        except TimeoutError as error:
            raise CompilerHung(str(error)) from None

    def _compile(self, shader: Path, options: Sequence[str]) -> tuple[bytes, bytes]:
        ok, binary, text, diagnostics = self.call(
            jobs.compile_shader, argument_for(shader), self.source, options, cwd=shader.parent
        )
        if not ok:
            raise CompilerFailed(text_of(diagnostics).strip())
        return binary, text or b""


class Executables:
    def __init__(self, folder: str, deadline: float | None = None) -> None:
        self._deadline = deadline
        self._source: bytes | None = None
        self.seconds: float | None = None
        if not os.path.isdir(folder):
            raise InputError("the tool folder is not a directory", folder)
        self._paths = {}
        for name in ("dxc", "dxopt"):
            path = shutil.which(name, path=os.path.abspath(folder))
            if path is None:
                raise InputError(f"the tool folder has no executable '{name}'", folder)
            self._paths[name] = path
        if validator := shutil.which("dxv", path=os.path.abspath(folder)):
            self._paths["dxv"] = validator

    def limited(self, seconds: float | None) -> Executables:
        other = copy.copy(self)
        other.seconds = seconds or self.seconds
        return other

    def validate(self, module: bytes) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "module").write_bytes(module)
            try:
                return text_of(self._run("dxv", ["module"], Path(scratch))) if "dxv" in self._paths else ""
            except CompilerFailed as failure:
                return failure.cause

    def print(self, shader: Path, options: Sequence[str]) -> str:
        return text_of(self._compile(shader, options))

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "shader.dxo")
            self._compile(shader, [*options, "-Fo", str(output)])
            if not output.exists():
                raise CompilerFailed("dxc wrote no file for -Fo")
            return output.read_bytes()

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "module").write_bytes(module)
            # dxopt pads its text to the size of a buffer that also holds a NUL.
            return text_of(self._run("dxopt", ["module", *flags], Path(scratch))).removeprefix(" ")

    def reading(self, source: bytes) -> Executables:
        other = copy.copy(self)
        other._source = source
        return other

    def _compile(self, shader: Path, options: Sequence[str]) -> bytes:
        if self._source is None:
            return self._run("dxc", [argument_for(shader), *options], shader.parent)
        with tempfile.TemporaryDirectory() as scratch:
            stand_in = Path(scratch, shader.name)
            stand_in.write_bytes(self._source)
            return self._run("dxc", [str(stand_in), "-I", ".", *options], shader.parent)

    def _run(self, name: str, arguments: list[str], cwd: Path) -> bytes:
        seconds = LIBRARY_CALL_SECONDS if self._deadline is None else max(self._deadline - time.monotonic(), 0)
        seconds = self.seconds or seconds
        path = self._paths[name]
        try:
            done = run_program([path, *arguments], cwd=cwd, seconds=seconds, executable=path)
        except TimeoutError:
            raise CompilerHung(f"{name} did not end in {seconds:.0f} s") from None
        except OSError as error:
            raise InputError(f"cannot be started: {error.strerror}", path) from None
        except LimitExceeded as error:
            raise CompilerFailed(str(error)) from None
        if done.exit_code:
            said = done.stderr + done.stdout
            raise CompilerFailed("\n".join([_ending(name, done.exit_code, said), *explain_codes(text_of(said))]))
        return done.stdout


def argument_for(shader: Path) -> str:
    return f"./{shader.name}" if shader.name.startswith("-") else shader.name


def text_of(output: bytes) -> str:
    return output.decode(errors="replace").replace("\r\n", "\n")


def _ending(name: str, exit_code: int, output: bytes) -> str:
    return f"{text_of(output).strip()}\n{name} {ending_of(exit_code)}".lstrip()
