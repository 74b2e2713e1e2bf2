"""Reads bindings, layouts and counts from the text of the SPIR-V that DXC made, into the records that DXIL's have."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pytest_dxil.dxc.records import Binding, ByName, Layout, Member, Reflection, SignatureElement

_INSTRUCTION = re.compile(r'^ *(?:(%\S+) = )?(Op\w+)((?: +(?:"(?:[^"\\]|\\.)*"|[^\s";]+))*)', re.MULTILINE | re.DOTALL)
_OPERAND = re.compile(r'"((?:[^"\\]|\\.)*)"|(\S+)', re.DOTALL)
_NO_CODE = ("OpLabel", "OpLine", "OpNoLine", "OpFunctionParameter")
_STAGES = {
    "Fragment": "pixel",
    "GLCompute": "compute",
    "Task": "amplification",
    "TessellationControl": "hull",
    "TessellationEvaluation": "domain",
}
_SCALARS = {"f32": "float", "f64": "double", "f16": "float16_t", "i32": "int", "u32": "uint"}
_SHAPES = {
    "1D": "Texture1D",
    "2D": "Texture2D",
    "3D": "Texture3D",
    "Cube": "TextureCube",
    "SubpassData": "SubpassInput",
}
_BUFFER_NAME = re.compile(r"type\.(\w*(?:Structured|ByteAddress)Buffer)\b")
_WRITABLE = ("RW", "Append", "Consume", "RasterizerOrdered", "counter")


class SpirvModule:
    """An id is spelt as in the text, with its `%`. A struct's member is known by the struct's id and its number."""

    def __init__(self, text: str) -> None:
        self.operations: list[str] = []
        """The name of each instruction in a function: its opcode, or an extended instruction's own name."""
        self._definitions: dict[str, list[str]] = {}
        self._declarations: dict[str, list[list[str]]] = defaultdict(list)
        """The operands of the instructions outside functions that have no result, by opcode."""
        in_function = False
        for result, opcode, rest in _INSTRUCTION.findall(text):
            operands = [quoted or word for quoted, word in _OPERAND.findall(rest)]
            if opcode in ("OpFunction", "OpFunctionEnd"):
                in_function = opcode == "OpFunction"
            elif in_function:
                self._count(opcode, operands)
            elif result:
                self._definitions[result] = [opcode, *operands]
            else:
                self._declarations[opcode].append(operands)
        declared = self._declarations
        self._names = {tuple(place): name for *place, name in declared["OpName"] + declared["OpMemberName"]}
        self._decorations: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for opcode, size in (("OpDecorate", 1), ("OpMemberDecorate", 2)):
            for operands in declared[opcode]:
                self._decorations[tuple(operands[:size])][operands[size]] = " ".join(operands[size + 1 :])

    def _count(self, opcode: str, operands: list[str]) -> None:
        if opcode == "OpExtInst":
            if "Debug" not in self._definitions[operands[1]][1]:
                self.operations.append(operands[2])
        elif opcode not in _NO_CODE:
            self.operations.append(opcode)

    def reflection(self) -> Reflection:
        resources = list(self._variables("UniformConstant", "Uniform", "StorageBuffer", "PushConstant"))
        resources += self._variables("ShaderRecordBufferKHR", "ShaderRecordBufferNV")
        bindings = [(name, self._binding(variable, type_)) for name, variable, type_ in resources]
        cbuffers, structured = [], []
        for (name, binding), (_, _, type_) in zip(bindings, resources, strict=True):
            struct = self._element(type_)[0]
            if binding.kind.endswith("StructuredBuffer"):
                structured.append((name, self._structured_layout(struct)))
            elif binding.kind in ("cbuffer", "tbuffer", "push_constant", "shader_record"):
                whole = self._member(struct, {})
                cbuffers.append((name, Layout(size=whole.size, members=whole.members)))
        models = [re.sub("(KHR|NV|EXT)$", "", model) for model, *_ in self._declarations["OpEntryPoint"]]
        sizes = [sizes for _, mode, *sizes in self._declarations["OpExecutionMode"] if mode == "LocalSize"]
        features = self._declarations["OpCapability"] + self._declarations["OpExtension"]
        return Reflection(
            stage=_STAGES.get(models[0], models[0].lower()) if len(models) == 1 else "library",
            bindings=ByName.of(bindings),
            cbuffers=ByName.of(cbuffers),
            structured_buffers=ByName.of(structured),
            inputs=tuple(self._signature_element(*each) for each in self._variables("Input")),
            outputs=tuple(self._signature_element(*each) for each in self._variables("Output")),
            thread_group_size=tuple(map(int, sizes[0])) if len(sizes) == 1 else None,
            feature_flags=tuple(name for (name,) in features if name != "Shader"),
        )

    def _variables(self, *storage_classes: str) -> Iterator[tuple[str, str, str]]:
        """Yield the name, the id and the pointee type of each global variable in these storage classes."""
        for variable, (opcode, *operands) in self._definitions.items():
            if opcode == "OpVariable" and operands[1] in storage_classes:
                yield self._name(variable), variable, self._definitions[operands[0]][2]

    def _name(self, *place: str) -> str:
        return self._names.get(place, place[-1])

    def _number(self, decoration: str, *place: str) -> int | None:
        value = self._decorations[place].get(decoration)
        return None if value is None else int(value)

    def _element(self, type_: str) -> tuple[str, int | None]:
        """Return the type inside any arrays, and how many there are of it. None is no fixed bound."""
        opcode, *operands = self._definitions[type_]
        if opcode not in ("OpTypeArray", "OpTypeRuntimeArray"):
            return type_, 1
        element, inner = self._element(operands[0])
        length = self._definitions[operands[1]] if opcode == "OpTypeArray" else [""]
        return element, inner * int(length[2]) if inner and length[0] == "OpConstant" else None

    def _binding(self, variable: str, type_: str) -> Binding:
        element, count = self._element(type_)
        kind = self._kind(element, self._definitions[variable][2])
        register_type = {"cbuffer": "b", "push_constant": "b", "shader_record": "b", "SamplerState": "s"}.get(kind, "t")
        return Binding(
            kind=kind,
            register_type="u" if kind.startswith(_WRITABLE) else register_type,
            register=self._number("Binding", variable),
            space=self._number("DescriptorSet", variable),
            count=count,
            has_counter=f"counter.var.{self._name(variable)}" in self._names.values(),
        )

    def _kind(self, type_: str, storage_class: str) -> str:
        opcode, *operands = self._definitions[type_]
        if opcode == "OpTypeImage":
            _, dimension, _, arrayed, multisampled, use, *_ = operands
            shape = _SHAPES.get(dimension, dimension) + ("MS" if multisampled == "1" else "")
            is_written = use == "2" and dimension != "SubpassData"
            return ("RW" if is_written else "") + shape + ("Array" if arrayed == "1" else "")
        if opcode == "OpTypeSampledImage":
            return "Sampled" + self._kind(operands[0], storage_class)
        if opcode.startswith("OpTypeAccelerationStructure"):
            return "RaytracingAccelerationStructure"
        if opcode != "OpTypeStruct":
            return "SamplerState" if opcode == "OpTypeSampler" else opcode.removeprefix("OpType")
        if storage_class not in ("Uniform", "StorageBuffer"):
            return "push_constant" if storage_class == "PushConstant" else "shader_record"
        if named := _BUFFER_NAME.match(self._name(type_)):  # SPIR-V itself has only one kind of storage buffer.
            return named[1]
        if self._name(type_) == "type.ACSBuffer.counter":
            return "counter"
        return "cbuffer" if storage_class == "Uniform" and "Block" in self._decorations[type_,] else "tbuffer"

    def _structured_layout(self, struct: str) -> Layout:
        array = self._definitions[struct][1]
        element = self._member(self._definitions[array][1], self._decorations[struct, "0"])
        members = element.members or ByName({"$Element": element})
        return Layout(size=self._number("ArrayStride", array) or element.size, members=members)

    def _member(self, type_: str, decorations: dict[str, str]) -> Member:
        """Describe a value of this type. `decorations` are those of the struct's member that holds it."""
        opcode, *operands = self._definitions[type_]
        offset = int(decorations.get("Offset", 0))
        if opcode in ("OpTypeArray", "OpTypeRuntimeArray"):
            inner, count = self._member(operands[0], decorations), self._element(type_)[1] or 0
            length = count // (inner.elements or 1)
            size = (self._number("ArrayStride", type_) or inner.size) * (length - 1) + inner.size if length else 0
            return replace(inner, size=size, elements=count)
        if opcode == "OpTypeStruct":
            places = [(type_, str(index)) for index in range(len(operands))]
            members = ByName.of(
                (self._name(*place), self._member(operand, self._decorations[place]))
                for place, operand in zip(places, operands, strict=True)
            )
            size = max((each.offset + each.size for each in members.values()), default=0)
            return Member(type=self._name(type_), offset=offset, size=size, members=members)
        if opcode == "OpTypeMatrix":  # DXC makes each of HLSL's rows a column, so the two orders swap too.
            (_, scalar_type, columns), rows = self._definitions[operands[0]], operands[1]
            scalar, row_major = self._member(scalar_type, {}), "ColMajor" in decorations
            count, length = map(int, (rows, columns) if row_major else (columns, rows))
            size = int(decorations.get("MatrixStride", scalar.size * length)) * (count - 1) + scalar.size * length
            return Member(type=f"{scalar.type}{rows}x{columns}", offset=offset, size=size, row_major=row_major)
        if opcode == "OpTypeVector":
            scalar = self._member(operands[0], {})
            return Member(type=scalar.type + operands[1], offset=offset, size=scalar.size * int(operands[1]))
        if opcode in ("OpTypeFloat", "OpTypeInt"):
            letter, bits = "f" if opcode == "OpTypeFloat" else "i" if operands[1] == "1" else "u", int(operands[0])
            name = _SCALARS.get(f"{letter}{bits}", f"{'u' if letter == 'u' else ''}int{bits}_t")
            return Member(type=name, offset=offset, size=bits // 8)
        return Member(type=opcode.removeprefix("OpType").lower(), offset=offset, size=8 if "Pointer" in opcode else 4)

    def _signature_element(self, name: str, variable: str, type_: str) -> SignatureElement:
        """A built-in has SPIR-V's name and no register. Of any other, the register is its location."""
        semantic = self._decorations[variable,].get("BuiltIn") or name.rpartition(".var.")[2].upper()
        stem = semantic.rstrip("0123456789")
        opcode, *operands = self._definitions[self._element(type_)[0]]
        first, width = self._number("Component", variable) or 0, int(operands[1]) if opcode == "OpTypeVector" else 1
        return SignatureElement(
            semantic=stem,
            index=int(semantic[len(stem) :] or 0),
            type=self._member(type_, {}).type,
            register=self._number("Location", variable),
            components="xyzw"[first : first + width],
        )
