"""The two ways to reach DXC: its library, or its executables."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pytest_dxil.command import Command
from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.extract import jobs
from pytest_dxil.limits import LIBRARY_CALL_SECONDS, LimitExceeded
from pytest_dxil.process.capture import capture
from pytest_dxil.process.isolation import ChildCrashed

_Result = TypeVar("_Result")


class CompilerFailed(InputError):
    """DXC refused its input or crashed. The cause is in its own words, where it had any."""


class CompilerHung(InputError):
    """No CompilerFailed, since a timeout may say nothing about the input and must end the whole extraction."""


class Compiler(Protocol):
    """A shader is compiled from its own folder, so that no path of this machine reaches the IR."""

    def print(self, shader: Path, options: Sequence[str]) -> str:
        """Return what `dxc` prints."""

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        """Return what `dxc -Fo` writes."""

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        """Return what `dxopt` prints."""


class InProcess:
    def __init__(self, session: Session, deadline: float | None = None) -> None:
        self._session = session
        self._deadline = deadline

    def print(self, shader: Path, options: Sequence[str]) -> str:
        return text_of(self._compile(shader, options)[1])

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        return self._compile(shader, options)[0]

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        return text_of(self.call(jobs.optimize, module, flags))

    def call(self, job: Callable[..., _Result], *args: Any, cwd: Path | None = None) -> _Result:
        try:
            return self._session.call(job, *args, deadline=self._deadline, cwd=str(cwd) if cwd else None)
        except ChildCrashed as crash:
            raise CompilerFailed(_ending("DXC", crash.exit_code, crash.stderr)) from None
        except ComError as error:
            raise CompilerFailed(str(error)) from None
        except TimeoutError as error:
            raise CompilerHung(str(error)) from None

    def _compile(self, shader: Path, options: Sequence[str]) -> tuple[bytes, bytes]:
        ok, binary, text, diagnostics = self.call(
            jobs.compile_shader, argument_for(shader), None, options, cwd=shader.parent
        )
        if not ok:
            raise CompilerFailed(text_of(diagnostics).strip())
        return binary, text or b""


class Executables:
    def __init__(self, folder: str, deadline: float | None = None) -> None:
        self._deadline = deadline
        if not os.path.isdir(folder):
            raise InputError("the tool folder is not a directory", folder)
        self._paths = {}
        for name in ("dxc", "dxopt"):
            path = shutil.which(name, path=os.path.abspath(folder))
            if path is None:
                raise InputError(f"the tool folder has no executable '{name}'", folder)
            self._paths[name] = path

    def print(self, shader: Path, options: Sequence[str]) -> str:
        return text_of(self._run("dxc", [argument_for(shader), *options], shader.parent))

    def build(self, shader: Path, options: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "shader.dxo")
            self._run("dxc", [argument_for(shader), *options, "-Fo", str(output)], shader.parent)
            if not output.exists():
                raise CompilerFailed("dxc wrote no file for -Fo")
            return output.read_bytes()

    def optimize(self, module: bytes, flags: Sequence[str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "module").write_bytes(module)
            # dxopt pads its text to the size of a buffer that also holds a NUL.
            return text_of(self._run("dxopt", ["module", *flags], Path(scratch))).removeprefix(" ")

    def _run(self, name: str, arguments: list[str], cwd: Path) -> bytes:
        seconds = LIBRARY_CALL_SECONDS if self._deadline is None else max(self._deadline - time.monotonic(), 0)
        path, deadline = self._paths[name], time.monotonic() + seconds
        command = Command(argv=(path, *arguments), env=os.environ, cwd=str(cwd), executable=path, deadline=deadline)
        try:
            done = capture(command)
        except TimeoutError:
            raise CompilerHung(f"{name} did not end in {seconds:.0f} s") from None
        except OSError as error:
            raise InputError(f"cannot be started: {error.strerror}", path) from None
        except LimitExceeded as error:
            raise CompilerFailed(str(error)) from None
        if done.exit_code:
            raise CompilerFailed(_ending(name, done.exit_code, done.stderr + done.stdout))
        return done.stdout


def argument_for(shader: Path) -> str:
    return f"./{shader.name}" if shader.name.startswith("-") else shader.name


def text_of(output: bytes) -> str:
    return output.decode(errors="replace").replace("\r\n", "\n")


def _ending(name: str, exit_code: int, output: bytes) -> str:
    how = f"crashed with signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    return f"{text_of(output).strip()}\n{name} {how}".lstrip()
