"""The runtime info that opens a PSV0 part: facts about the shader's stage. Each version adds fields to the last."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.dxc.reflection import rdat_names
from pytest_dxil.dxc.reflection.enums import numbered

_SIZES = (24, 36, 48, 52, 56)
"""By version."""
_NEWEST = struct.Struct("<16s2I4B3sB4s3I2I")
_DOMAIN = numbered("isoline tri quad", start=1)
_TESSELLATED = numbered("point line triangle_cw triangle_ccw", start=1)
_PRIMITIVE = numbered({1: "point line triangle", 6: "lineadj triangleadj"}) | {7 + n: f"patch{n}" for n in range(1, 33)}
_TOPOLOGY = {1: "point", 3: "line", 5: "triangle"}
_MESH_TOPOLOGY = numbered("undefined line triangle")
_THREADED = ("Compute", "Amplification", "Mesh")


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


def read_runtime_info(data: bytes) -> RuntimeInfo:
    """Raises struct.error if it is shorter than the first version."""
    version = sum(len(data) >= size for size in _SIZES) - 1
    if version < 0:
        raise struct.error
    fields = _NEWEST.unpack(data[: _SIZES[version]].ljust(_NEWEST.size, b"\0"))
    of_stage, fewest, most, kind, view_id, patch, topology, elements, inputs, outputs, x, y, z, name, shared = fields
    stage = rdat_names.SHADER_KIND.get(kind, "") if version else ""
    signature = (view_id, patch, topology, elements, inputs, outputs)
    return RuntimeInfo(version, stage, of_stage, fewest, most, *signature, (x, y, z), name, shared)


def spell_runtime_info(info: RuntimeInfo, entry_name: str) -> Iterator[str]:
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
