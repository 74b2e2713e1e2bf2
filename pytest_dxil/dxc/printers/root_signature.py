"""Prints a serialized root signature (the RTS0 part), with the omissions and odd commas that DXC's text has."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_dxil.dxc.reflection.model import RootParameter, RootSignature
from pytest_dxil.dxc.reflection.root_signature import FLAGS, NO_BOUND, VISIBILITY, read_root_signature

_OPENINGS = {"SRV": "SRV(t", "UAV": "UAV(u", "CBV": "CBV(b", "Sampler": "Sampler(s"}


def print_root_signature(part: bytes) -> bytes:
    """Return the text of `dxa -dumprs`. Raise InputError if the part is malformed."""
    return "".join(f"{clause}," for clause in _clauses(read_root_signature(part))).encode()


def _clauses(signature: RootSignature) -> Iterator[str]:
    if signature.flags:
        yield f"RootFlags({'|'.join(_flag(name) for name in signature.flags if name in FLAGS.values())})"
    for parameter in signature.parameters:
        yield f"{_parameter(parameter)}{_visibility(parameter.visibility)})"
    for sampler in signature.static_samplers:
        yield f"StaticSampler(s{sampler.register}, space={sampler.space}{_visibility(sampler.visibility)})"


def _flag(name: str) -> str:
    """DXC prints three of them as HLSL spells them, and the others as its C++ does."""
    return name if name.endswith(("_LAYOUT", "_INDEXED")) else name.title().replace("_", "")


def _visibility(name: str) -> str:
    return f",visibility=SHADER_VISIBILITY_{name}" if name != "ALL" and name in VISIBILITY.values() else ""


def _parameter(parameter: RootParameter) -> str:
    if parameter.kind == "DescriptorTable":
        return "DescriptorTable(" + "".join(
            f"{_OPENINGS.get(each.kind, '')}{_binding(each.register, each.space, each.count)}),"
            for each in parameter.ranges
        )
    opening = _OPENINGS.get(parameter.kind, f"RootConstants(num32BitConstants={parameter.constants}b")
    return opening + _binding(parameter.register, parameter.space)


def _binding(register: int | None, space: int | None, count: int | None = 1) -> str:
    count = NO_BOUND if count is None else count
    return f"{register}{f', space={space}' if space else ''}{f', numDescriptors ={count}' if count > 1 else ''}"
