"""The two ways to reach DXC: its library, or its executables."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.extract import jobs
from pytest_dxil.limits import LIBRARY_CALL_SECONDS, MAX_OUTPUT_BYTES
from pytest_dxil.process.isolation import ChildCrashed
from pytest_dxil.process.spawner import kill_tree

_Result = TypeVar("_Result")


class CompilerFailed(InputError):
    """DXC refused its input or crashed. The cause is in its own words, where it had any.

    A timeout is a plain InputError, since it says nothing about the input and must end the whole extraction.
    """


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
            raise InputError(str(error)) from None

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
        # Through files, so that a tool that prints without end cannot fill our memory.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                process = subprocess.Popen(
                    [self._paths[name], *arguments], cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
                )
            except OSError as error:
                raise InputError(f"cannot be started: {error.strerror}", self._paths[name]) from None
            try:
                exit_code = process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise InputError(f"{name} did not end in {seconds:.0f} s") from None
            finally:
                if process.poll() is None:
                    kill_tree(process)  # The tool may be a wrapper.
            if stdout.tell() + stderr.tell() > MAX_OUTPUT_BYTES:
                raise CompilerFailed(f"{name} printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
            stdout.seek(0)
            stderr.seek(0)
            if exit_code:
                raise CompilerFailed(_ending(name, exit_code, stderr.read() + stdout.read()))
            return stdout.read()


def argument_for(shader: Path) -> str:
    return f"./{shader.name}" if shader.name.startswith("-") else shader.name


def text_of(output: bytes) -> str:
    return output.decode(errors="replace").replace("\r\n", "\n")


def _ending(name: str, exit_code: int, output: bytes) -> str:
    how = f"crashed with signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    return f"{text_of(output).strip()}\n{name} {how}".lstrip()
