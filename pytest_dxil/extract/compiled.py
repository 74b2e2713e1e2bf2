"""What the `dxc` fixture returns for a compile."""

from __future__ import annotations

import functools
from pathlib import Path

from pytest_dxil import dxbc
from pytest_dxil.compilers.compiler import text_of
from pytest_dxil.compilers.dxc_drivers import CompilerCrashed, CompilerFailed, InProcess
from pytest_dxil.dxc import spirv_text
from pytest_dxil.dxc.compiling import Product
from pytest_dxil.dxc.records import Diagnostic, Lines, Reflection, call_text, read_diagnostics
from pytest_dxil.dxc.reflection import typed
from pytest_dxil.dxc.reflection.spirv import SpirvModule
from pytest_dxil.dxil.counts import Operations, count_instructions, count_operations
from pytest_dxil.errors import InputError, nearest_names


class SpirvOperations(Operations):
    """Names are opcodes such as `OpLoad`, or those of GLSL.std.450 such as `Sin`."""

    def __missing__(self, name: str) -> int:
        from pytest_dxil.spirv.grammar import core_grammar, extended_instructions

        __tracebackhide__ = True
        sets = (core_grammar().opcodes, extended_instructions("GLSL.std.450"))
        known = [each for names in sets if names for each in names.by_name]
        if name in known:
            return 0
        nearest = ", ".join(nearest_names(str(name), known)) or "none"
        raise KeyError(f"SPIR-V has no instruction {name}. The nearest are {nearest}")


class Compiled:
    def __init__(self, product: Product, compiler: InProcess, folder: Path, name: str, dxc_source: str | None) -> None:
        self.ok = product.ok
        self.binary = product.binary
        """What `dxc -Fo` writes: a DXIL container, or SPIR-V."""
        self.diagnostics = text_of(product.diagnostics)
        self.warnings = read_diagnostics(self.diagnostics, "warning", folder)
        self.errors = read_diagnostics(self.diagnostics, "error", folder)
        if not (self.ok or self.errors):  # A fault in the options is a bare sentence.
            self.errors = [Diagnostic(text=self.diagnostics.strip() or "the compile failed with no message")]
        self._product = product
        self._compiler = compiler
        self._name = name
        self._dxc_source = dxc_source

    @functools.cached_property
    def text(self) -> str:
        """What `dxc` prints: the disassembly, or the output of an option such as `-ast-dump`."""
        return text_of(self._product.printed + self._own_text + self._product.remarks)

    @functools.cached_property
    def reflection(self) -> Reflection:
        if self._spirv:
            return self._spirv.reflection()
        if not self._product.unstripped:
            raise self._lacks("reflection")
        try:
            return self._compiler.call(typed.reflect, self._product.unstripped)
        except CompilerFailed as failure:
            known = ", as it does on an array of TextureBuffer" if isinstance(failure, CompilerCrashed) else ""
            raise CompilerFailed(f"DXC's own reflection fails{known}: {failure.cause}", self._name) from None

    @functools.cached_property
    def operations(self) -> Operations:
        """How often the code calls each DXIL operation, or has each instruction of SPIR-V."""
        if self._spirv:
            return SpirvOperations(sorted(self._spirv.operations))
        return count_operations(self._dxil("count of operations"), self._dxc_source)

    @functools.cached_property
    def instruction_count(self) -> int:
        if self._spirv:
            return len(self._spirv.operations)
        return count_instructions(self._dxil("count of instructions"))

    def __repr__(self) -> str:
        names = ["ok", "errors", "warnings"]
        if self._has_dxil or self._spirv:
            names += ["instruction_count", "operations"]
        if self._product.unstripped or self._spirv:
            names.append("reflection")
        shown = {name: getattr(self, name) for name in names}
        if "reflection" not in shown and self.text:  # As with -P or -fcgl. Without it every shader would look alike.
            shown["text"] = Lines(self.text.splitlines())
        return call_text("Compiled", shown)

    @functools.cached_property
    def _own_text(self) -> bytes:
        return spirv_text.disassemble(self.binary) if self._product.text is None else self._product.text

    @functools.cached_property
    def _spirv(self) -> SpirvModule | None:
        return SpirvModule(text_of(self._own_text)) if self.binary.startswith(spirv_text.MAGIC) else None

    @property
    def _has_dxil(self) -> bool:
        return dxbc.find_part(self._product.unstripped, dxbc.PROGRAM) is not None

    def _dxil(self, wanted: str) -> str:
        if not self._has_dxil:
            raise self._lacks(wanted)
        return text_of(self._product.text or b"")

    def _lacks(self, wanted: str) -> InputError:
        """An empty answer would pass any budget."""
        cause = "these options make neither DXIL nor SPIR-V" if self.ok else "it did not compile"
        return InputError(f"there is no {wanted}: {cause}", self._name)
