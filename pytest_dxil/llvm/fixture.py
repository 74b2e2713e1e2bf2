"""The value of the `llvm` fixture."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from pytest_dxil.llvm import capi
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.job import Job
from pytest_dxil.llvm.module import Module
from pytest_dxil.llvm.passes import Registry
from pytest_dxil.llvm.pause import Paused
from pytest_dxil.llvm.runner import Runner
from pytest_dxil.llvm.unit import Unit

Source: TypeAlias = str | bytes | os.PathLike[str] | Module
Closer: TypeAlias = Callable[[Callable[[], None]], None]
"""Takes a function to call when the test ends."""


class Llvm:
    """A source is IR as `str`, the bytes or the `Path` of IR, bitcode or a DXIL container, or a `Module`."""

    def __init__(self, runner: Runner, library: str, registry: Registry, close_later: Closer) -> None:
        self._runner = runner
        self._library = library
        self._registry = registry
        self._close_later = close_later

    def parse(self, source: Source, *, triple: str = "") -> Module:
        """Return a verified module, which is closed when the test ends."""
        return self.run(source, "", triple=triple)  # Even parsing can be fatal, so the child does it first.

    def run(self, source: Source, passes: str, *, triple: str = "") -> Module:
        """Return a new module. What the passes print goes to `sys.stderr`, where `capsys` finds it."""
        job = self._job(source, passes, triple)
        result = self._runner.run(job)
        bitcode = result.or_raise()
        sys.stderr.write(result.printed.decode(errors="backslashreplace"))
        unit = Unit(capi.load(self._library), bitcode, job.name)
        self._close_later(functools.partial(_close, weakref.ref(unit)))  # A test may make any number of them.
        return Module(unit)

    def analyze(self, source: Source, analysis: str) -> Any:
        """Return a Python analysis's result, computed in this process so that it may hold the module's values."""
        return self._registry.result(analysis, source if isinstance(source, Module) else self.parse(source), {})

    def pause_before(self, source: Source, name: str, passes: str, *, invocation: int = 1, triple: str = "") -> Paused:
        """Run `passes` up to an invocation of the pass `name`."""
        job = self._job(source, passes, triple)

        def run_passes(ir: str | None, some_passes: str) -> str:
            return capi.decode(self._runner.run(job.on_text(ir, some_passes)).or_raise())

        return Paused(run_passes, passes, name, invocation)

    def _job(self, source: Source, passes: str, triple: str) -> Job:
        job = Job(library=self._library, registry=self._registry, cwd=os.getcwd(), env=dict(os.environ))
        data, name = _read(source)
        return dataclasses.replace(job, source=data, name=name, passes=passes, triple=triple, output="bitcode")


def _close(reference: weakref.ref[Unit]) -> None:
    if unit := reference():
        unit.close()


def _read(source: Source) -> tuple[bytes, str]:
    if isinstance(source, Module):
        return bytes(source), source.name
    if isinstance(source, bytes):
        return source, "<bytes>"
    if isinstance(source, str):
        if source.endswith((".ll", ".bc")) and "\n" not in source:
            raise LlvmError(f"a str is taken for IR: write Path({source!r}) to read the file")
        return capi.encode(source), "<string>"
    try:
        return Path(source).read_bytes(), os.fspath(source)
    except OSError as error:
        raise LlvmError(f"cannot be read: {error.strerror}", source) from None
