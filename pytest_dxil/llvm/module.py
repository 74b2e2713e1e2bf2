"""A module, as a test or a Python pass sees it."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_dxil.llvm import edits
from pytest_dxil.llvm.capi import decode, encode, filled, sized_text
from pytest_dxil.llvm.errors import LlvmError, did_you_mean
from pytest_dxil.llvm.unit import Unit
from pytest_dxil.llvm.values import Function, Instruction, Metadata, MetadataItem, Value, make_node, wrap, wrap_each


class Module:
    """`str()` is its IR and `bytes()` its bitcode. Lists are copies, so a loop may edit what it walks."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit

    @property
    def name(self) -> str:
        return sized_text(self._unit.api.GetModuleIdentifier, self._unit.module)

    @property
    def triple(self) -> str:
        return decode(self._unit.api.GetTarget(self._unit.module))

    @property
    def functions(self) -> list[Function]:
        return wrap_each(self._unit, "Function", self._unit.module)

    @property
    def globals(self) -> list[Value]:
        return wrap_each(self._unit, "Global", self._unit.module)

    @property
    def instructions(self) -> list[Instruction]:
        return [instruction for function in self.functions for instruction in function.instructions]

    @property
    def metadata(self) -> dict[str, list[Metadata]]:
        """The nodes of each named metadata, such as "dx.valver"."""
        api = self._unit.api
        names = [sized_text(api.GetNamedMetadataName, named) for named in api.walk("NamedMetadata", self._unit.module)]
        return {name: self._nodes(encode(name)) for name in names}

    def function(self, name: str) -> Function:
        found = self._unit.api.GetNamedFunctionWithLength(self._unit.module, encode(name), len(encode(name)))
        if not found:
            raise LlvmError(f"there is no function @{name}{did_you_mean(name, (one.name for one in self.functions))}")
        function: Function = wrap(self._unit, found)
        return function

    def constant(self, text: str) -> Value:
        """Return the constant that IR such as "float 1.0" spells."""
        value: Value = wrap(self._unit, edits.constant(self._unit, text))
        return value

    def declare(self, declaration: str) -> Function:
        """Return a function such as "float @sqrt(float)", adding it if it is not there."""
        function: Function = wrap(self._unit, edits.declare(self._unit, declaration))
        return function

    def add_metadata(self, name: str, node: Sequence[MetadataItem]) -> None:
        self._unit.api.AddNamedMetadataOperand(self._unit.module, encode(name), make_node(self._unit, node))

    def verify(self) -> None:
        self._unit.verify(f"{self.name}: error: the module is broken")

    def close(self) -> None:
        """Free the module now. It, and every object that came from it, then raises ReferenceError."""
        self._unit.close()

    def __str__(self) -> str:
        return decode(self._unit.text())

    def __bytes__(self) -> bytes:
        self.verify()  # The writer crashes on a broken module.
        return self._unit.bitcode()

    def _nodes(self, name: bytes) -> list[Metadata]:
        api, module = self._unit.api, self._unit.module
        nodes = filled(api.GetNamedMetadataOperands, api.GetNamedMetadataNumOperands(module, name), module, name)
        return [wrap(self._unit, node) for node in nodes]
