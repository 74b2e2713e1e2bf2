"""The two ways to reach DXC: its library, or its executables."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pytest_dxil.compilers.compiler import Ending, Kind, text_of
from pytest_dxil.dxc import jobs, spirv_text
from pytest_dxil.dxc.com import ComError, ends_in_fault, explain_codes
from pytest_dxil.dxc.session import LibraryCrashed, Session
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LIBRARY_CALL_SECONDS, LimitExceeded
from pytest_dxil.process.isolation import ChildCrashed
from pytest_dxil.process.program import run_program
from pytest_dxil.system import exit_codes

_Result = TypeVar("_Result")
_NO_SIGNING = re.compile(r"^warning: DXIL(\.dll| signing library).*\n*", re.MULTILINE)


class CompilerFailed(InputError):
    """DXC refused its input or crashed. The cause is in its own words, where it had any."""


class CompilerCrashed(CompilerFailed):
    """DXC's process died, or its library gave up on an internal error."""


class CompilerHung(InputError):
    """No CompilerFailed, since a timeout may say nothing about the input and must end the whole extraction."""


@dataclass(frozen=True, kw_only=True)
class Driver:
    """Each call raises CompilerHung at its limit, and CompilerFailed if DXC has no other answer."""

    deadline: float | None = None
    seconds: float | None = None
    """The limit of each call, if there is no deadline."""

    def limited(self, seconds: float | None) -> Driver:
        """Return a driver with this limit for each call, in place of a deadline. None changes nothing."""
        return replace(self, deadline=None, seconds=seconds) if seconds else self

    def compile(self, name: str, source: bytes | None, options: Sequence[str], cwd: Path) -> Ending:
        """Run `dxc`. `source` stands in for the content of the file."""
        raise NotImplementedError

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        """Return what `dxc -Fo` writes, in the shader's own folder."""
        raise NotImplementedError

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        """Return what `dxopt` prints."""
        raise NotImplementedError

    def validate(self, module: bytes) -> str | None:
        """Return what DXIL's validator says of LLVM text, or None if it cannot be asked."""
        raise NotImplementedError

    def run_passes(self, module: bytes, flags: Sequence[str]) -> Ending:
        """Return how `optimize` ends."""
        return ending_of(lambda: Ending(Kind.SUCCESS, output=self.optimize(module, flags)))

    def reprinted(self, module: bytes) -> str:
        """Return the module as DXC prints it, which drops the types, attributes and metadata that nothing uses."""
        return self.optimize(module, ["-S"]).strip("\n") + "\n"


@dataclass(frozen=True)
class InProcess(Driver):
    session: Session
    decides_a_test: bool = False
    """A crash then says whether it repeats alone."""

    def compile(self, name: str, source: bytes | None, options: Sequence[str], cwd: Path) -> Ending:
        ok, diagnostics, text, binary, faulted = self.call(jobs.compile_shader, name, source, options, cwd=cwd)
        said = _NO_SIGNING.sub("", text_of(diagnostics)).strip()
        if ok:
            return Ending(Kind.SUCCESS, said, text_of(spirv_text.disassemble(binary) if text is None else text))
        return Ending(Kind.CRASH if faulted else kind_of(1, said), said)

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        built = self.call(jobs.compile_shader, argument_for(shader), None, options, cwd=shader.parent)
        if not built.ok:
            raise CompilerFailed(text_of(built.diagnostics).strip())
        return built.binary

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        return text_of(self.call(jobs.optimize, module, flags))

    def validate(self, module: bytes) -> str | None:
        said = self.call(jobs.validation_errors, module)
        return None if said is None else text_of(said)

    def call(self, job: Callable[..., _Result], *args: Any, cwd: Path | None = None) -> _Result:
        deadline = self.deadline
        if deadline is None and self.seconds:
            self.session.check()  # The time to load the library is not the call's.
            deadline = time.monotonic() + self.seconds
        try:
            call = self.session.run if self.decides_a_test else self.session.call
            return call(job, *args, deadline=deadline, cwd=str(cwd) if cwd else None)
        except LibraryCrashed as crash:
            raise CompilerCrashed(f"{_last_words('DXC', crash.exit_code, crash.stderr)}, and {crash.note}") from None
        except ChildCrashed as crash:
            raise CompilerCrashed(_last_words("DXC", crash.exit_code, crash.stderr)) from None
        except ComError as error:
            raise (CompilerCrashed if ends_in_fault(error.code) else CompilerFailed)(str(error)) from None
        except TimeoutError as error:
            raise CompilerHung(str(error)) from None


@dataclass(frozen=True)
class Executables(Driver):
    folder: str
    """It has `dxc` and `dxopt`, and may have `dxv`."""

    def __post_init__(self) -> None:
        if not os.path.isdir(self.folder):
            raise InputError("the tool folder is not a directory", self.folder)
        for name in ("dxc", "dxopt"):
            if not self._path_of(name):
                raise InputError(f"the tool folder has no executable '{name}'", self.folder)

    def compile(self, name: str, source: bytes | None, options: Sequence[str], cwd: Path) -> Ending:
        assert source is None, "only the library compiles other content under a file's name"
        return Ending(Kind.SUCCESS, output=text_of(self._run("dxc", [name, *options], cwd)))

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "shader.dxo")
            self._run("dxc", [argument_for(shader), *options, "-Fo", str(output)], shader.parent)
            if not output.exists():
                raise CompilerFailed("dxc wrote no file for -Fo")
            return output.read_bytes()

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        # dxopt pads its text to the size of a buffer that also holds a NUL.
        return self._run_on("dxopt", module, flags).removeprefix(" ")

    def validate(self, module: bytes) -> str | None:
        try:
            return self._run_on("dxv", module, []) if self._path_of("dxv") else None
        except CompilerFailed as failure:
            return failure.cause

    def _path_of(self, name: str) -> str:
        return shutil.which(name, path=os.path.abspath(self.folder)) or ""

    def _run_on(self, name: str, module: bytes, flags: Sequence[str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "module").write_bytes(module)
            return text_of(self._run(name, ["module", *flags], Path(scratch)))

    def _run(self, name: str, arguments: list[str], cwd: Path) -> bytes:
        seconds = LIBRARY_CALL_SECONDS if self.deadline is None else max(self.deadline - time.monotonic(), 0)
        seconds, path = self.seconds or seconds, self._path_of(name)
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
            raise CompilerFailed("\n".join([_last_words(name, done.exit_code, said), *explain_codes(text_of(said))]))
        return done.stdout


def kind_of(exit_code: int, said: str) -> Kind:
    # On Windows the library catches its own fault, and `dxopt` prints only the code for that.
    faulted = any(ends_in_fault(int(code, 16)) for code in re.findall(r"error code 0x([0-9a-f]{8})", said))
    if exit_codes.is_crash(exit_code) or (exit_code and (faulted or exit_codes.DXC_INTERNAL_ERROR.search(said))):
        return Kind.CRASH
    if not exit_code:
        return Kind.SUCCESS
    return Kind.INVALID if "error: validation errors" in said else Kind.ERROR


def ending_of(call: Callable[[], Ending]) -> Ending:
    """Return what a call of a driver returns, or how it fails."""
    try:
        return call()
    except CompilerHung as hang:
        return Ending(Kind.HANG, hang.cause)
    except CompilerFailed as failure:
        return Ending(Kind.CRASH if isinstance(failure, CompilerCrashed) else Kind.ERROR, failure.cause)


def argument_for(shader: Path) -> str:
    """Return the word that names a shader from its own folder, so that no path of this machine reaches the IR."""
    return f"./{shader.name}" if shader.name.startswith("-") else shader.name


def _last_words(name: str, exit_code: int, output: bytes) -> str:
    return f"{text_of(output).strip()}\n{name} {exit_codes.ending_of(exit_code)}".lstrip()
