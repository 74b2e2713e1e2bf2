"""The `dxc` fixture, and what it returns. The names in `__all__` are public."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from pytest_dxil import user_files
from pytest_dxil.checks.selection import Checks
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, InProcess
from pytest_dxil.compilers.dxc_pipeline import flags_of
from pytest_dxil.dxc import compiling, tree
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.locate import DEMO
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.records import (
    Binding,
    DescriptorRange,
    Diagnostic,
    Layout,
    Member,
    Reflection,
    RootParameter,
    RootSignature,
    SignatureElement,
    StaticSampler,
)
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.extract import record
from pytest_dxil.extract.compiled import Compiled
from pytest_dxil.extract.options import check_spelling, read_shader
from pytest_dxil.extract.pause import Pause
from pytest_dxil.extract.shader import Shader

__all__ = [
    "Binding",
    "Compiled",
    "DescriptorRange",
    "Diagnostic",
    "Dxc",
    "InexactResume",
    "Layout",
    "Member",
    "Paused",
    "Reflection",
    "RootParameter",
    "RootSignature",
    "SignatureElement",
    "StaticSampler",
]

_Path = str | os.PathLike[str]


class InexactResume(UserWarning):
    """Resuming a paused pipeline does not give the DXIL of a straight compile."""


class Paused:
    def __init__(self, pause: Pause, is_harness: Callable[[Path], bool]) -> None:
        self._pause = pause
        self._is_harness = is_harness
        self.ir = pause.ir
        self.passes_before = flags_of(pause.before)
        self.passes_remaining = flags_of(pause.remaining)

    def run_pass(self) -> str:
        """Return the IR after the pass, paused again."""
        return self._pause.with_pass

    def resume(self) -> str:
        """Run the pass and all after it, and return the DXIL."""
        dxil = self._pause.resumed
        self._warn_if_inexact()
        return dxil

    def write_test(
        self,
        path: _Path,
        *,
        checks: Checks = "changed",
        reduce: bool = False,
        keep: str | Sequence[str] = (),
        before_fix: _Path | None = None,
        embed_source: bool = False,
        force: bool = False,
    ) -> Path:
        """Write the test that `dxil-extract` would."""
        if checks not in get_args(Checks):
            raise InputError(f"`checks` is one of {', '.join(get_args(Checks))}, not '{checks}'")
        path = Path(path)
        old = user_files.read_replaceable(path, record.COMMAND, force=force)
        library = None if before_fix is None else record.library_at(before_fix, Path())
        recipe = record.Recipe(checks, reduce, [keep] if isinstance(keep, str) else keep, library, embed_source)
        test = self._pause.test(path.parent, recipe)
        if self._is_harness(Path(os.path.abspath(path)).parent):
            test = test._replace(optimizer=record.HARNESS_OPTIMIZER)
        user_files.replace(path, user_files.saved_like(old, test.to_bytes()), seen=old)
        self._warn_if_inexact()
        return path

    def _warn_if_inexact(self) -> None:
        if inexact := self._pause.inexact:
            warnings.warn(InexactResume(f"{self._pause.shader.path}: {inexact}"), stacklevel=3)


class Dxc:
    """Relative paths start at the test's folder or, for a shader that is not there, at the current one.

    One serves many tests, so it asks at each call for the folder, and for the session of a library (None is the run's).
    """

    def __init__(
        self,
        session: Callable[[str | None], Session],
        folder: Callable[[], Path],
        dxc_source: str | None = None,
        library: str | None = None,
        is_harness: Callable[[Path], bool] = tree.is_harness_folder,
    ) -> None:
        self._session = session
        self._folder = folder
        self._dxc_source = dxc_source
        self._library = library
        self._is_harness = is_harness

    @property
    def _compiler(self) -> InProcess:
        return InProcess(self._session(self._library), decides_a_test=True)

    @property
    def version(self) -> tuple[int, int]:
        """The library's, such as (1, 8)."""
        return self._compiler.call(Library.version)

    def using(self, library: _Path) -> Dxc:
        """Return a `Dxc` on another library: a file, or "demo". This one stays as it is."""
        name = DEMO if library == DEMO else str(self._folder_of(library) / library)
        if error := self._session(name).check():
            raise InputError(error.cause, error.path)
        return Dxc(self._session, self._folder, self._dxc_source, name, self._is_harness)

    def compile(self, shader: _Path, *options: _Path, check: bool = True) -> Compiled:
        """Compile a file. With `check`, a failure raises InputError with the diagnostics."""
        folder = self._folder_of(shader)
        read_shader(folder / shader)
        return self._compile(os.fspath(shader), None, options, folder, check)

    def compile_source(self, source: str | bytes, *options: _Path, check: bool = True) -> Compiled:
        """Compile HLSL text, as if it were the file `source.hlsl` beside the test."""
        data = source.encode() if isinstance(source, str) else source
        return self._compile("source.hlsl", data, options, self._folder(), check)

    def run_passes(self, module: str | bytes, *passes: str) -> str:
        """Run passes on LLVM text, bitcode or a container, as `dxopt -S` does, and return what it prints."""
        data = module.encode() if isinstance(module, str) else module
        flags = ["-" + each.removeprefix("-") for each in passes]
        try:
            return self._compiler.optimize(data, [*flags, "-S"])
        except CompilerFailed as failure:
            raise CompilerFailed(f"running {' '.join(flags)} fails: {failure.cause}") from None

    def pause_before(
        self,
        shader: _Path,
        pass_name: str,
        *options: _Path,
        invocation: int = 1,
        prepass: bool = False,
        debug_info: bool = False,
    ) -> Paused:
        """Compile up to a pass. With no `options`, those of the shader's RUN line are used."""
        folder = self._folder_of(shader)
        compiler = InProcess(self._session(self._library))  # Reducing tries many inputs that crash.
        opened = Shader(compiler, folder / shader, _words(options), debug_info=debug_info, relative_to=folder)
        return Paused(Pause(opened, opened.find(pass_name, invocation, prepass)), self._is_harness)

    def _folder_of(self, shader: _Path) -> Path:
        folder = self._folder()
        return Path.cwd() if os.path.exists(shader) and not (folder / shader).exists() else folder

    def _compile(
        self, name: str, source: bytes | None, options: tuple[_Path, ...], folder: Path, check: bool
    ) -> Compiled:
        words = _words(options)
        parsed = Options(words)
        if parsed.unknown:
            parsed = self._compiler.call(compiling.read_options, words)
        if parsed.unknown or parsed.missing or not parsed.has("P", "Po"):
            check_spelling(parsed, name)
        spirv_dis = shutil.which("spirv-dis") if parsed.has("spirv") else None
        try:
            product = self._compiler.call(compiling.compile_shader, name, source, words, spirv_dis, cwd=folder)
        except CompilerFailed as failure:
            raise type(failure)(failure.cause, name) from None
        compiled = Compiled(product, self._compiler, folder, name, self._dxc_source)
        if check and not compiled.ok:
            joined = [word for word in words if word.startswith("-") and " -" in word]
            hint = f"\nnote: give each option as an argument of its own, not '{joined[0]}'" if joined else ""
            raise CompilerFailed(f"does not compile:\n{compiled.diagnostics.strip()}{hint}", name)
        return compiled


def _words(options: tuple[_Path, ...]) -> tuple[str, ...]:
    for option in options:
        if not isinstance(option, str | os.PathLike):
            raise InputError(f"each option is a string or a path, not {option!r}")
    return tuple(os.fspath(option) for option in options)
