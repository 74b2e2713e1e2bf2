"""Clang, as a driver in the mode of GCC or of DXC, and as `-cc1`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace

from pytest_dxil.compilers.compiler import MACHINE_CODE, Ending, Pass
from pytest_dxil.compilers.executable import Executable, Print, option_values
from pytest_dxil.compilers.llvm import Llvm, Opt
from pytest_dxil.errors import InputError

_ACTION = re.compile(r"-S|-emit-(?:llvm|llvm-bc|llvm-only|obj|codegen-only)")
_DXC_OUTPUT = re.compile(r"\0[-/](F[oc])\0?[^\0]+")


class Clang(Llvm):
    family = "clang"
    origin = "the front end"
    suffix = ".c"

    @property
    def verifying(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self._for_compiler("-llvm-verify-each"), *self._spelt(["-verify-machineinstrs"]))

    def reading(self, source: bytes, arguments: Sequence[str] | None = None) -> Clang:
        """The other input is in another folder, from which it must find the same headers."""
        beside = ("-I", os.path.join(self.command.cwd, os.path.dirname(self.input))) if self._source is None else ()
        return super().reading(source, [*(self.argv[1:] if arguments is None else arguments), *beside])

    def _pause(self, at: Pass) -> Executable:
        folder = os.path.dirname(os.path.realpath(self.command.executable or ""))
        if not (opt := shutil.which("opt", path=folder)):
            raise InputError(f"there is no opt beside {self.name}, to run the pass {at} alone")
        source = self._module_before(at)
        words = [opt, *(f"-load-pass-plugin={path}" for path in option_values(self.argv, "fpass-plugin")), "-S"]
        commands = (
            replace(self.command, argv=(*words, f"-passes={each}"), executable=opt) for each in self._spellings(at)
        )
        return self._best(at, (Opt(command, self.seconds, source=source) for command in commands))

    @property
    def _is_dxc(self) -> bool:
        return option_values(self.argv, "driver-mode")[-1:] == ["dxc"] or self.name.endswith("dxc")

    @property
    def _makes_assembly(self) -> bool:
        """DXIL's assembly is LLVM IR."""
        has_machine_code = any(each.text.startswith(MACHINE_CODE) for each in self._observed[1])
        return has_machine_code and not (self._is_dxc and "-spirv" not in self.argv)

    def _as_text(self) -> Executable:
        return self._with_action("-S" if self._makes_assembly else "-emit-llvm")

    def _with_action(self, action: str) -> Executable:
        if "-cc1" in self.argv:
            return self.with_argv([*(word for word in self.argv if not _ACTION.fullmatch(word)), action])
        words = re.sub(rf"\0-Xclang\0(?:{_ACTION.pattern})(?![^\0])", "", "\0".join(self.argv)).split("\0")
        no_linking = [] if self._is_dxc or "-c" in words or "-S" in words else ["-c"]
        return self.with_argv([*words, *no_linking, "-Xclang", action])

    def _writing(self, path: str, words: list[str]) -> list[str]:
        if not self._is_dxc:
            return super()._writing(path, words)
        # With both options, the assembly is what a test can check.
        has_assembly = "Fc" in _DXC_OUTPUT.findall(joined := "\0".join(words))
        return _DXC_OUTPUT.sub(
            lambda found: f"\0-{found[1]}\0{path}.o" if has_assembly and found[1] == "Fo" else f"\0-{found[1]}\0{path}",
            joined,
        ).split("\0")

    def _spelt(self, options: Sequence[str]) -> Sequence[str]:
        return [word for option in options for word in ("-mllvm", option)]

    def _for_compiler(self, option: str) -> tuple[str, ...]:
        return (option,) if "-cc1" in self.argv else ("-Xclang", option)

    def _place(self, ending: Ending, prints: list[Print]) -> str:
        without_passes = self._with_action("-emit-llvm").run(*self._for_compiler("-disable-llvm-passes"))
        return "in the front end" if ending.is_like(without_passes) else super()._place(ending, prints)
