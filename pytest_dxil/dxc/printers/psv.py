"""Prints a container's pipeline state validation (PSV0) part, with the odd spaces that DXC's text has.

part     = size, runtime info, count, [stride, count resources], then from version 1 on:
           size, strings, count, semantic indices, [stride, signature elements], masks of ViewID, tables of masks
The size of the runtime info gives its version. A vector is four components, and a mask has one bit for each.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_dxil.dxc.reflection import enums
from pytest_dxil.dxc.reflection.enums import numbered
from pytest_dxil.errors import InputError

_SIZES = (24, 36, 48, 52, 56)
"""By version."""
_NEWEST = struct.Struct("<16s2I4B3sB4s3I2I")
_DOMAIN = numbered("isoline tri quad", start=1)
_TESSELLATED = numbered("point line triangle_cw triangle_ccw", start=1)
_PRIMITIVE = numbered({1: "point line triangle", 6: "lineadj triangleadj"}) | {7 + n: f"patch{n}" for n in range(1, 33)}
_TOPOLOGY = {1: "point", 3: "line", 5: "triangle"}
_MESH_TOPOLOGY = numbered("undefined line triangle")
_THREADED = ("Compute", "Amplification", "Mesh")

_RESOURCE_TYPE = numbered(
    "Invalid Sampler CBV SRVTyped SRVRaw SRVStructured UAVTyped UAVRaw UAVStructured UAVStructuredWithCounter"
)
_RESOURCE_KIND = {value: name for value, name in enums.RESOURCE_KIND.items() if name != "NumEntries"}
# This part's own list of semantics ends before StartVertexLocation.
_SEMANTIC = {value: name for value, name in enums.SEMANTIC.items() if value < 31} | {31: "Invalid"}
_OLD_RESOURCE, _RESOURCE, _ELEMENT = struct.Struct("<4I"), struct.Struct("<6I"), struct.Struct("<2I7Bx")


class RuntimeInfo(NamedTuple):
    version: int
    stage: str
    of_stage: bytes
    """A union, which `stage` selects from."""
    fewest_lanes: int
    most_lanes: int
    uses_view_id: int
    patch_vectors: int
    mesh_topology: int
    elements: bytes
    """How many inputs, outputs, and patch constants or primitives."""
    input_vectors: int
    output_vectors: bytes
    threads: tuple[int, int, int]
    entry_name: int
    shared_bytes: int


def _read_runtime_info(data: bytes) -> RuntimeInfo:
    """Raises struct.error if it is shorter than the first version."""
    version = sum(len(data) >= size for size in _SIZES) - 1
    if version < 0:
        raise struct.error
    fields = _NEWEST.unpack(data[: _SIZES[version]].ljust(_NEWEST.size, b"\0"))
    of_stage, fewest, most, kind, view_id, patch, topology, elements, inputs, outputs, x, y, z, name, shared = fields
    stage = enums.SHADER_KIND.get(kind, "") if version else ""
    signature = (view_id, patch, topology, elements, inputs, outputs)
    return RuntimeInfo(version, stage, of_stage, fewest, most, *signature, (x, y, z), name, shared)


def _spell_runtime_info(info: RuntimeInfo, entry_name: str) -> Iterator[str]:
    if info.stage in ("Pixel", "Vertex", "Geometry", "Hull", "Domain", *_THREADED):
        yield f"{info.stage} Shader"
    yield from (f"{label}={value}" for label, value in _stage_fields(info).items())
    if info.stage in _THREADED and info.version >= 2:
        yield "NumThreads=({},{},{})".format(*info.threads)
    if info.stage in _THREADED and info.version >= 4:
        yield f"NumBytesGroupSharedMemory: {info.shared_bytes}"
    if info.fewest_lanes == info.most_lanes:
        yield f"WaveSize={info.most_lanes}"
    else:
        yield f"MinimumExpectedWaveLaneCount: {info.fewest_lanes}"
        yield f"MaximumExpectedWaveLaneCount: {info.most_lanes}"
    if info.version >= 1:
        yield f"UsesViewID: {'true' if info.uses_view_id else 'false'}"
        for kind, count in zip(("Input", "Output", "PatchConstOrPrim"), info.elements, strict=True):
            yield f"Sig{kind}Elements: {count}"
        yield f"SigInputVectors: {info.input_vectors}"
        yield from (f"SigOutputVectors[{stream}]: {count}" for stream, count in enumerate(info.output_vectors))
    if info.version >= 3:
        yield f"EntryFunctionName: {entry_name}"


def _stage_fields(info: RuntimeInfo) -> dict[str, object]:
    words, switches = struct.unpack("<4I", info.of_stage), [int(bool(byte)) for byte in info.of_stage]
    by_stage: dict[str, dict[str, object]] = {
        "Vertex": {"OutputPositionPresent": switches[0]},
        "Pixel": {"DepthOutput": switches[0], "SampleFrequency": switches[1]},
        "Domain": {"InputControlPointCount": words[0], "OutputPositionPresent": switches[4]},
        "Mesh": {"MeshOutputTopology": _MESH_TOPOLOGY.get(info.mesh_topology, "invalid")},
        "Hull": {
            "InputControlPointCount": words[0],
            "OutputControlPointCount": words[1],
            "Domain": _DOMAIN.get(words[2], "invalid"),
            "OutputPrimitive": _TESSELLATED.get(words[3], "invalid"),
        },
        "Geometry": {
            "InputPrimitive": _PRIMITIVE.get(words[0], "invalid"),
            "OutputTopology": _TOPOLOGY.get(words[1], "invalid"),
            "OutputStreamMask": words[2],
            "OutputPositionPresent": switches[12],
        },
    }
    return by_stage.get(info.stage, {})


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise struct.error
        return self._data[self._at - size : self._at]

    def number(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def records(self, count: int, shortest: int) -> list[bytes]:
        stride = self.number() if count else shortest
        if stride < shortest:
            raise struct.error
        return [self.take(stride) for _ in range(count)]

    def mask(self, vectors: int) -> str:
        bits = int.from_bytes(self.take((vectors + 7) // 8 * 4), "little")
        return "".join(f" {index} " for index in range(vectors * 4) if bits >> index & 1) or "  None"


class _Tables(NamedTuple):
    strings: str
    indices: Sequence[int]

    def string(self, offset: int) -> str:
        return self.strings[offset:].partition("\0")[0]


def print_psv(part: bytes) -> bytes:
    """Return the text of `dxa -dumppsv`. Raise InputError if the part is malformed."""
    try:
        return "".join(_pieces(_Reader(part))).encode("latin-1")
    except struct.error:
        raise InputError("the pipeline state validation part is cut short") from None


def _pieces(reader: _Reader) -> Iterator[str]:
    info = _read_runtime_info(reader.take(reader.number()))
    resources = reader.records(reader.number(), _OLD_RESOURCE.size)
    tables = _Tables("", ())
    if info.version:
        strings, count = reader.take(reader.number()).decode("latin-1"), reader.number()
        tables = _Tables(strings, struct.unpack(f"<{count}I", reader.take(4 * count)))
    yield "DxilPipelineStateValidation:\nPSVRuntimeInfo:\n"
    yield from (f" {line}\n" for line in _spell_runtime_info(info, tables.string(info.entry_name)))
    yield f"ResourceCount : {len(resources)}\n "
    for resource in resources:
        yield from _resource(resource)
    if info.version and info.stage not in ("Compute", "Amplification"):
        for element in reader.records(sum(info.elements), _ELEMENT.size):
            yield from _element(element, tables)
        yield from _dependencies(reader, info)


def _resource(record: bytes) -> Iterator[str]:
    kind, space, lower, upper = _OLD_RESOURCE.unpack_from(record)
    yield f"PSVResourceBindInfo:\n  Space: {space}\n  LowerBound: {lower}\n  UpperBound: {upper}\n"
    yield f"  ResType: {_RESOURCE_TYPE.get(kind, 'Unknown')}\n"
    if len(record) >= _RESOURCE.size:
        *_, shape, flags = _RESOURCE.unpack_from(record)
        if shape in _RESOURCE_KIND:
            yield f"  ResKind: {_RESOURCE_KIND[shape]}\n"
        yield f"  ResFlags: {'UsedByAtomic64 ' if flags & 1 else '' if flags else 'None'}\n"


def _element(record: bytes, tables: _Tables) -> Iterator[str]:
    name, first_index, rows, row, columns, semantic, component, interpolation, stream = _ELEMENT.unpack_from(record)
    is_allocated = columns >> 6 & 1
    fields = {
        "SemanticName": tables.string(name),
        "SemanticIndex": "".join(f"{index} " for index in tables.indices[first_index : first_index + rows]),
        "IsAllocated": is_allocated,
        "StartRow": row if is_allocated else -1,
        "StartCol": columns >> 4 & 3 if is_allocated else -1,
        "Rows": rows,
        "Cols": columns & 15,
    }
    yield "PSVSignatureElement:\n"
    yield from (f"  {label}: {value}\n" for label, value in fields.items())
    yield "  SemanticKind: " + (f"{_SEMANTIC[semantic]}\n" if semantic in _SEMANTIC else "")
    yield f"  InterpolationMode: {interpolation}\n  OutputStream: {stream >> 4 & 3}\n"
    yield f"  ComponentType: {component}\n  DynamicIndexMask: {stream & 15}\n"


def _dependencies(reader: _Reader, info: RuntimeInfo) -> Iterator[str]:
    streams = list(enumerate(info.output_vectors[: 4 if info.stage == "Geometry" else 1]))
    if info.uses_view_id:
        for stream, vectors in streams:
            yield f"Outputs affected by ViewID as a bitmask for stream {stream}:\n "
            yield f"  ViewID influencing Outputs[{stream}] :{reader.mask(vectors)}\n"
        if info.stage in ("Hull", "Mesh"):
            yield "PCOutputs affected by ViewID as a bitmask:\n"
            yield f"  ViewID influencing PCOutputs :{reader.mask(info.patch_vectors)}\n"
    inputs = ("Inputs", 0 if info.stage == "Mesh" else info.input_vectors)
    for stream, vectors in streams:
        yield f"Outputs affected by inputs as a table of bitmasks for stream {stream}:\n"
        yield from _table(reader, *inputs, f"Outputs[{stream}]", vectors)
    if info.stage == "Hull":
        yield "Patch constant outputs affected by inputs as a table of bitmasks:\n"
        yield from _table(reader, *inputs, "PatchConstantOutputs", info.patch_vectors)
    elif info.stage == "Domain":
        yield "Outputs affected by patch constant inputs as a table of bitmasks:\n"
        yield from _table(reader, "PatchConstantInputs", info.patch_vectors, "Outputs", info.output_vectors[0])


def _table(reader: _Reader, inputs: str, input_vectors: int, outputs: str, output_vectors: int) -> Iterator[str]:
    rows = input_vectors * 4 if output_vectors else 0
    yield f"{inputs} contributing to computation of {outputs}:{'' if rows else '  None'}\n"
    for index in range(rows):
        yield f"  {inputs}[{index}] influencing {outputs} :{reader.mask(output_vectors)}\n"
