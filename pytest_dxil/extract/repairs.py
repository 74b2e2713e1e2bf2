"""Mends what a pause gets wrong: text that differs between runs, and state that a resume cannot load or never sees."""

from __future__ import annotations

import re

from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.module import Module, operands_of, tuple_of

# Operands of an entry of !dx.entryPoints.
_RESOURCES, _PROPERTIES = 3, 4
_FLAGS_TAG = "i32 0"

# Bits of the front end's HLOptions, and of DXIL's shader flags.
_OPTION_ALL_RESOURCES_BOUND, _FLAG_ALL_RESOURCES_BOUND = 1 << 2, 1 << 8
_OPTION_NO_OPTIMIZATION, _FLAG_NO_OPTIMIZATION = 1 << 3, 1 << 0
_OPTION_MIN_PRECISION, _FLAG_NATIVE_LOW_PRECISION = 1 << 6, 1 << 23
_OPTION_RESOURCES_MAY_ALIAS, _FLAG_RESOURCES_MAY_NOT_ALIAS = 1 << 11, 1 << 33
_OPTION_BITS = (1 << 31) - 1  # The last bit belongs to no field, and holds whatever was in memory.


def front_end_options(module: Module) -> int:
    """Return the HLOptions of a module that `dxilgen` has not lowered yet."""
    _, operands = module.first_node("!dx.options")
    return _integer(operands[0]) & _OPTION_BITS if operands else _OPTION_MIN_PRECISION


def make_repeatable(module: Module) -> None:
    """Remove what depends on the addresses and leftovers of the compiler's heap."""
    if "!dx.options" in module.named_nodes:
        module.named_nodes["!dx.options"][0] = module.add_node([f"i32 {front_end_options(module)}"])
    if "!dx.fnprops" in module.named_nodes:
        module.named_nodes["!dx.fnprops"].sort(key=lambda number: symbol_of(module.nodes[number]))


def without_subobjects(high_level: str) -> str:
    """Pausing a high-level module fails if it has any. No pass reads them."""
    return re.sub(r"^!dx\.subobjects = .*", "", high_level, flags=re.MULTILINE)


def make_resumable(module: Module, options: int) -> None:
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
    flags = (
        written
        | _FLAG_ALL_RESOURCES_BOUND * bool(options & _OPTION_ALL_RESOURCES_BOUND)
        | _FLAG_NO_OPTIMIZATION * bool(options & _OPTION_NO_OPTIMIZATION)
        | _FLAG_NATIVE_LOW_PRECISION * (not options & _OPTION_MIN_PRECISION)
    )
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
