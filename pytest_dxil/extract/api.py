"""The `dxc` fixture, and what it returns. The names in `__all__` are public."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import get_args

from pytest_dxil.checks.telling import Checks
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError, nearest_names
from pytest_dxil.extract import jobs, record
from pytest_dxil.extract.compilers import CompilerFailed, InProcess, text_of
from pytest_dxil.extract.options import check_spelling, read_shader
from pytest_dxil.extract.pause import Pause
from pytest_dxil.extract.pipeline import flags_of
from pytest_dxil.extract.shader import Shader

__all__ = ["Compiled", "Dxc", "InexactResume", "Paused"]

_OPTIMIZER_SWITCHES = ("S", "analyze", "opt-fn-passes", "opt-mod-passes", "print-module")


class InexactResume(UserWarning):
    """Resuming a paused pipeline does not give the DXIL of a straight compile."""


class Compiled:
    def __init__(self, ok: bool, binary: bytes, text: bytes | None, diagnostics: bytes) -> None:
        self.ok = ok
        self.binary = binary
        """What `dxc -Fo` writes: a DXIL container, or SPIR-V."""
        self.diagnostics = text_of(diagnostics)
        self._text = text

    @property
    def text(self) -> str:
        """What `dxc` prints: the disassembly, or the output of an option such as `-ast-dump`."""
        if self._text is None:
            from pytest_dxil.dxc import spirv_text

            self._text = spirv_text.disassemble(self.binary)
        return text_of(self._text)


class Paused:
    def __init__(self, pause: Pause) -> None:
        self._pause = pause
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

    def write_test(self, path: str | os.PathLike[str], *, checks: Checks = "changed", force: bool = False) -> Path:
        """Write the test that `dxil-extract` would."""
        if checks not in get_args(Checks):
            raise InputError(f"`checks` is one of {', '.join(get_args(Checks))}, not '{checks}'")
        path = Path(path)
        old = record.read_replaceable(path, force=force)
        record.save(path, record.saved_like(old, self._pause.test(path.parent, checks).to_bytes()))
        self._warn_if_inexact()
        return path

    def _warn_if_inexact(self) -> None:
        if inexact := self._pause.inexact:
            warnings.warn(InexactResume(f"{self._pause.shader.path}: {inexact}"), stacklevel=3)


class Dxc:
    """Relative paths start at the test's folder or, for a shader that is not there, at the current one."""

    def __init__(self, compiler: InProcess, folder: Path) -> None:
        self._compiler = compiler
        self._folder = folder

    def compile(self, shader: str | os.PathLike[str], *options: str, check: bool = True) -> Compiled:
        """Compile a file. With `check`, a failure raises InputError with the diagnostics."""
        folder = self._folder_of(shader)
        read_shader(folder / shader)
        return self._compile(os.fspath(shader), None, options, folder, check)

    def compile_source(self, source: str | bytes, *options: str, check: bool = True) -> Compiled:
        """Compile HLSL text, as if it were the file `source.hlsl` beside the test."""
        data = source.encode() if isinstance(source, str) else source
        return self._compile("source.hlsl", data, options, self._folder, check)

    def run_passes(self, module: str | bytes, *passes: str) -> str:
        """Run passes on LLVM text, bitcode or a container, as `dxopt -S` does, and return what it prints."""
        data = module.encode() if isinstance(module, str) else module
        flags = ["-" + each.removeprefix("-") for each in passes]
        try:
            return self._compiler.optimize(data, [*flags, "-S"])
        except CompilerFailed as failure:
            cause = self._bad_flag(flags) or self._bad_text(module) or failure.cause
            raise CompilerFailed(f"running {' '.join(flags)} fails: {cause}") from None

    def pause_before(
        self,
        shader: str | os.PathLike[str],
        pass_name: str,
        *options: str,
        invocation: int = 1,
        prepass: bool = False,
        debug_info: bool = False,
    ) -> Paused:
        """Compile up to a pass. With no `options`, those of the shader's RUN line are used."""
        folder = self._folder_of(shader)
        opened = Shader(self._compiler, folder / shader, options, debug_info=debug_info, relative_to=folder)
        return Paused(Pause(opened, opened.find(pass_name, invocation, prepass)))

    def _folder_of(self, shader: str | os.PathLike[str]) -> Path:
        return Path.cwd() if os.path.exists(shader) and not (self._folder / shader).exists() else self._folder

    def _compile(
        self, name: str, source: bytes | None, options: tuple[str, ...], folder: Path, check: bool
    ) -> Compiled:
        check_spelling(Options(options), name)
        compiled = Compiled(*self._compiler.call(jobs.compile_shader, name, source, options, cwd=folder))
        if check and not compiled.ok:
            raise CompilerFailed(f"does not compile:\n{compiled.diagnostics.strip()}", name)
        return compiled

    def _bad_flag(self, flags: list[str]) -> str:
        known = self._compiler.call(jobs.pass_options)
        for flag in flags:
            name, *options = flag[1:].split(",")
            if name not in known and name.partition(":")[0] not in _OPTIMIZER_SWITCHES:
                near = nearest_names(name, known)
                return f"there is no pass '{name}'" + f". Did you mean {', '.join(near)}?" * bool(near)
            for option in (each.partition("=")[0] for each in options):
                if not any(option in each for each in known.values()):
                    return f"{name} has no option '{option}'. It has: {', '.join(known.get(name, ())) or 'none'}"
        return ""

    def _bad_text(self, module: str | bytes) -> str:
        if isinstance(module, bytes):
            return ""
        try:
            self._compiler.optimize(module.encode(), [])
        except CompilerFailed:
            return text_of(self._compiler.call(jobs.parse_error, module.encode())).strip()
        return ""
