"""One shader under one set of options: its pipeline, its IR at any pause, and its straight compile.

A pause gets some things wrong, which are mended here: text that differs between runs, and state that a resume cannot
load or never sees.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.module import Module, operands_of, tuple_of
from pytest_dxil.compilers.compiler import Ending, Kind
from pytest_dxil.compilers.dxc import WITHOUT_LOCATIONS, Dxc
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, CompilerHung, Driver, argument_for, ending_of, kind_of
from pytest_dxil.compilers.dxc_pipeline import Invocation, Pipeline
from pytest_dxil.errors import InputError, located_in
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

# Operands of an entry of !dx.entryPoints.
_RESOURCES, _PROPERTIES = 3, 4
_FLAGS_TAG = "i32 0"

# Bits of the front end's HLOptions, and of DXIL's shader flags.
_OPTION_ALL_RESOURCES_BOUND, _FLAG_ALL_RESOURCES_BOUND = 1 << 2, 1 << 8
_OPTION_NO_OPTIMIZATION, _FLAG_NO_OPTIMIZATION = 1 << 3, 1 << 0
_OPTION_MIN_PRECISION, _FLAG_NATIVE_LOW_PRECISION = 1 << 6, 1 << 23
_OPTION_RESOURCES_MAY_ALIAS, _FLAG_RESOURCES_MAY_NOT_ALIAS = 1 << 11, 1 << 33
_OPTION_BITS = (1 << 31) - 1  # The last bit belongs to no field, and holds whatever was in memory.


class Shader(Dxc):
    """It is compiled from its own folder, so that no path of this machine reaches the IR."""

    def __init__(
        self,
        driver: Driver,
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
            self.words = shaping_options(options, self.path, relative_to)
        else:
            self.words = run_line_options(self.path, debug_info=debug_info)
        if debug_info and DEBUG_OPTIONS.isdisjoint(self.words):
            self.words += ("-Zi",)
        self._file = Path(os.path.abspath(path))
        super().__init__(driver, [*with_paths(self.words, self._near), argument_for(self._file)], self._file.parent)

    @functools.cached_property
    def straight(self) -> Ending:
        """How an ordinary compile ends. Its output is the DXIL, as the optimizer prints it."""

        def compile_it() -> Ending:
            debug = "-Qembed_debug" if self.has_debug_info else WITHOUT_LOCATIONS
            container = self.driver.build(self._file, [*self.argv[1:-1], debug, "-Qkeep_reflect_in_dxil"])
            return Ending(Kind.SUCCESS, output=self._without_far_paths(self.driver.optimize(container, RELOAD)))

        ending = ending_of(compile_it)
        return Ending(kind_of(1, ending.said), ending.said) if ending.kind is Kind.ERROR else ending

    def find(self, pass_name: str, number: int, prepass: bool) -> Invocation:
        with located_in(self.path):
            return self.pipeline.find(pass_name, number, prepass)

    def resumable_after(self, before: list[Invocation]) -> str:
        """Return the IR after the first passes of the pipeline, mended."""
        module = Module.parse(self.paused_after(before))
        make_repeatable(module)
        _make_resumable(module, self._front_end_options)
        return self.driver.reprinted(module.text().encode())

    @functools.cached_property
    def _front_end_options(self) -> int:
        return _front_end_options(Module.parse(self.module.decode()))

    def _near(self, path: str) -> str:
        way = portable_path(path, self._file.parent)
        return way if os.path.realpath(self._file.parent / way) == os.path.realpath(path) else path

    def _without_far_paths(self, ir: str) -> str:
        """Cut the include folders that debug information names in full down to their last part."""
        for folder in filter(os.path.isabs, self.options.values("I")) if self.has_debug_info else ():
            ir = ir.replace(_as_ir_string(folder), _as_ir_string(os.path.basename(folder)))
        return ir

    def _front_end(self, mode: str) -> str:
        text = self._without_far_paths(super()._front_end(mode))
        if mode == "-Odump" and not Pipeline(text).invocations:
            raise InputError("with these options DXC runs no passes", self.path)
        return text

    def _front_end_error(self, ending: Ending) -> InputError:
        if ending.kind is Kind.HANG:
            return CompilerHung(ending.said, self.path)
        return CompilerFailed(f"does not compile:\n{ending.said}{encoding_hint(self.path)}", self.path)


def _as_ir_string(text: str) -> str:
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in os.fsencode(text)
    )


def _front_end_options(module: Module) -> int:
    """Return the HLOptions of a module that `dxilgen` has not lowered yet."""
    _, operands = module.first_node("!dx.options")
    return _integer(operands[0]) & _OPTION_BITS if operands else _OPTION_MIN_PRECISION


def make_repeatable(module: Module) -> None:
    """Remove what depends on the addresses and leftovers of the compiler's heap."""
    if "!dx.options" in module.named_nodes:
        module.named_nodes["!dx.options"][0] = module.add_node([f"i32 {_front_end_options(module)}"])
    if "!dx.fnprops" in module.named_nodes:
        module.named_nodes["!dx.fnprops"].sort(key=lambda number: symbol_of(module.nodes[number]))


def _make_resumable(module: Module, options: int) -> None:
    number, entry = module.first_node("!dx.entryPoints")
    if not entry:
        return
    if "!dx.options" not in module.named_nodes:
        entry[_PROPERTIES] = _with_option_flags(module, entry, options)
    elif entry[_RESOURCES] == "null":  # Before v1.8.2505 the high-level loader refuses it.
        entry[_RESOURCES] = module.add_node(["null"] * 4)
    module.nodes[number] = tuple_of(entry)


def _with_option_flags(module: Module, entry: list[str], options: int) -> str:
    """Return the entry's properties with the shader flags that stand for compiler options.

    A resume reads those options from the flags, but only `hlsl-dxilfinalize` writes them there.
    """
    properties = operands_of(module.nodes.get(entry[_PROPERTIES], ""))
    tagged = dict(zip(properties[::2], properties[1::2], strict=True))
    written = _integer(tagged.pop(_FLAGS_TAG, "i64 0"))
    flags = written | (_FLAG_ALL_RESOURCES_BOUND if options & _OPTION_ALL_RESOURCES_BOUND else 0)
    flags |= _FLAG_NO_OPTIMIZATION if options & _OPTION_NO_OPTIMIZATION else 0
    flags |= 0 if options & _OPTION_MIN_PRECISION else _FLAG_NATIVE_LOW_PRECISION
    # Once any flag is set, the lack of this one reads as -res-may-alias.
    if flags and not options & _OPTION_RESOURCES_MAY_ALIAS and _takes_alias_flag(module, entry):
        flags |= _FLAG_RESOURCES_MAY_NOT_ALIAS
    if flags == written:
        return entry[_PROPERTIES]
    return module.add_node([_FLAGS_TAG, f"i64 {flags}", *(part for pair in tagged.items() for part in pair)])


def _takes_alias_flag(module: Module, entry: list[str]) -> bool:
    resources = operands_of(module.nodes.get(entry[_RESOURCES], ""))
    has_uavs = bool(resources) and resources[1] != "null"
    return has_uavs and [_integer(each) for each in module.first_node("!dx.version")[1]] >= [1, 7]


def _integer(operand: str) -> int:
    return int(operand.split()[1])
