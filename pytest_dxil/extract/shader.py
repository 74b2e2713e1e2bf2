"""One shader under one set of options: its pipeline, its IR at any pause, and its straight compile."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil.checks.module import Module
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, Driver
from pytest_dxil.compilers.dxc_pipeline import Invocation, Pipeline, flags_of, flags_to_pause
from pytest_dxil.errors import InputError
from pytest_dxil.extract import repairs
from pytest_dxil.extract.options import (
    DEBUG_OPTIONS,
    encoding_hint,
    portable_path,
    read_shader,
    run_line_options,
    shaping_options,
    with_paths,
)

# From a container the optimizer also puts back what is kept outside the module: the root signature and subobjects.
RELOAD = ("-hlsl-dxilload", "-hlsl-dxilemit", "-S")


class Shader:
    def __init__(
        self,
        compiler: Driver,
        path: str | os.PathLike[str],
        options: Sequence[str] = (),
        *,
        debug_info: bool = False,
        relative_to: Path = Path(),
    ) -> None:
        """With no `options`, those of its RUN line are used. Paths among them start at `relative_to`."""
        self.path = Path(path)
        read_shader(self.path)  # For its plain word on a file that cannot be read.
        if options:
            self.options = shaping_options(options, self.path, relative_to)
        else:
            self.options = run_line_options(self.path, debug_info=debug_info)
        if debug_info and not self._has_debug_info:
            self.options += ("-Zi",)
        self._compiler = compiler
        self._file = Path(os.path.abspath(path))
        self.optimize = functools.lru_cache(maxsize=4)(self._optimize)

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        pipeline = Pipeline(self._run_front_end("-Odump"))
        if not pipeline.invocations:
            raise InputError("with these options DXC runs no passes", self.path)
        return pipeline

    @functools.cached_property
    def high_level(self) -> str:
        """What the front end hands to the first pass."""
        return self._without_far_paths(self._run_front_end("-fcgl"))

    @functools.cached_property
    def straight(self) -> str:
        """The DXIL of an ordinary compile. Raises CompilerFailed if there is none."""
        keep = ["-Qkeep_reflect_in_dxil", *["-Qembed_debug"] * self._has_debug_info]
        container = self._compiler.build(self._file, [*self._arguments, *keep])
        return self._without_far_paths(self._compiler.optimize(container, RELOAD))

    @functools.cached_property
    def unpaused(self) -> str:
        """The DXIL that the optimizer makes of `high_level` in one run."""
        return self._optimize(self.high_level, (*flags_of(self.pipeline.invocations), "-S"))

    def find(self, pass_name: str, number: int, prepass: bool) -> Invocation:
        try:
            return self.pipeline.find(pass_name, number, prepass)
        except InputError as error:
            raise error if error.path else InputError(error.cause, self.path) from None

    def paused_after(self, before: list[Invocation]) -> str:
        """Return the IR after the first passes of the pipeline, as the pause left it."""
        is_lowered = any(each.name == "dxilgen" for each in before)
        start = self.high_level if is_lowered else repairs.without_subobjects(self.high_level)
        return self._optimize(start, (*flags_to_pause(before), "-S"))

    def resumable_after(self, before: list[Invocation]) -> str:
        module = Module.parse(self.paused_after(before))
        repairs.make_repeatable(module)
        repairs.make_resumable(module, self._front_end_options)
        return self._optimize(module.text(), ("-S",)).strip("\n") + "\n"

    def _optimize(self, ir: str, flags: tuple[str, ...]) -> str:
        return self._compiler.optimize(ir.encode(), flags)

    @property
    def _has_debug_info(self) -> bool:
        return any(word in DEBUG_OPTIONS for word in self.options)

    @functools.cached_property
    def _front_end_options(self) -> int:
        return repairs.front_end_options(Module.parse(self.high_level))

    @functools.cached_property
    def _arguments(self) -> list[str]:
        def near(path: str) -> str:
            way = portable_path(path, self._file.parent)
            return way if os.path.realpath(self._file.parent / way) == os.path.realpath(path) else path

        # Even without -Zi the front end gives every instruction its file and line.
        return [*with_paths(self.options, near), *["-fdisable-loc-tracking"] * (not self._has_debug_info)]

    def _without_far_paths(self, ir: str) -> str:
        """Cut the include folders that debug information names in full down to their last part."""
        for previous, word in itertools.pairwise(self._arguments):
            if previous == "-I" and os.path.isabs(word) and self._has_debug_info:
                ir = ir.replace(_as_ir_string(word), _as_ir_string(os.path.basename(word)))
        return ir

    def _run_front_end(self, mode: str) -> str:
        try:
            return self._compiler.print(self._file, [*self._arguments, mode])
        except CompilerFailed as failure:
            raise CompilerFailed(f"does not compile:\n{failure.cause}{encoding_hint(self.path)}", self.path) from None


def _as_ir_string(text: str) -> str:
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in os.fsencode(text)
    )
