"""The `dxil-metadata` analysis."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from typing import Any

from pytest_dxil.llvm.capi import encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.module import Module
from pytest_dxil.llvm.values import Function, Metadata

# In the order of DXIL's shader kinds.
_DXC_STAGES = (
    *("pixel", "vertex", "geometry", "hull", "domain", "compute", "library", "raygeneration"),
    *("intersection", "anyhit", "closesthit", "miss", "callable", "mesh", "amplification", "node"),
)
_TRIPLE_STAGES = (*_DXC_STAGES[:-1], "rootsignature")
_PROFILES = dict(zip(("ps", "vs", "gs", "hs", "ds", "cs", "lib"), _DXC_STAGES, strict=False), ms="mesh")
_PROFILES["as"] = "amplification"
_SHADER_KIND_TAG = 8
_THREADS_TAG = 4
_STATE_TAGS = (9, 10)  # The state of a mesh or amplification shader starts with its thread counts.
_LATEST_DXIL = (1, 9)


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    stage: str
    threads: tuple[int, ...] = (0, 0, 0)


@dataclass(frozen=True, slots=True)
class DxilMetadata:
    """A version is a tuple such as (6, 8), and empty when the module gives none. `str()` is in `opt`'s format."""

    shader_model: tuple[int, ...]
    dxil_version: tuple[int, ...]
    stage: str
    validator_version: tuple[int, ...]
    entries: tuple[Entry, ...]

    @staticmethod
    def of(module: Module) -> DxilMetadata:
        """Read the triple and the `hlsl.*` attributes or, in a module that DXC made, the `!dx.*` metadata."""
        if "shadermodel" not in module.triple and module.metadata.get("dx.shaderModel"):
            return _from_dxc(module)
        return _from_triple(module)

    def __str__(self) -> str:
        lines = [
            f"Shader Model Version : {_dotted(self.shader_model)}",
            f"DXIL Version : {_dotted(self.dxil_version)}",
            f"Target Shader Stage : {self.stage}",
            f"Validator Version : {_dotted(self.validator_version)}",
        ]
        for entry in self.entries:
            threads = ",".join(map(str, entry.threads))
            lines += [f" {entry.name}", f"  Function Shader Stage : {entry.stage}", f"  NumThreads: {threads}"]
        return "\n".join(lines)


def print_as_opt(module: Module) -> None:
    """`opt` knows nothing of DXC's metadata, and a RUN line must print the same with either."""
    sys.stderr.buffer.write(encode(f"{_from_triple(module)}\n"))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version)) or "0"


def _from_triple(module: Module) -> DxilMetadata:
    architecture, _, system, environment = [*module.triple.split("-", 3), "", "", ""][:4]
    model = _version(system.removeprefix("shadermodel"))
    if architecture.startswith("dxilv"):
        dxil = _version(architecture.removeprefix("dxilv"))
    elif system == "shadermodel6.x":
        dxil = _LATEST_DXIL
    else:
        dxil = (1, model[1] if len(model) > 1 and model[0] == 6 else 0)
    entries = tuple(_entry(module, function) for function in module.functions if "hlsl.shader" in function.attributes)
    return DxilMetadata(model, dxil, _stage(environment), _version_node(module, "dx.valver"), entries)


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")[:3])) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}", text) else ()


def _stage(environment: str) -> str:
    return next((stage for stage in _TRIPLE_STAGES if environment.startswith(stage)), "unknown")


def _entry(module: Module, function: Function) -> Entry:
    threads = function.attributes.get("hlsl.numthreads") or "0,0,0"
    if not re.fullmatch(r"[0-9]{1,10}(,[0-9]{1,10}){2}", threads):
        raise LlvmError(f'"hlsl.numthreads" of @{function.name} must be like "8,4,1", not "{threads}"', module.name)
    return Entry(function.name, _stage(function.attributes["hlsl.shader"]), tuple(map(int, threads.split(","))))


def _version_node(module: Module, name: str) -> tuple[int, ...]:
    nodes = module.metadata.get(name)
    return tuple(number & 0xFFFFFFFF for number in _fields(module, name, nodes[0], int, int)) if nodes else ()


def _fields(module: Module, name: str, node: object, *kinds: Any) -> list[Any]:
    """Return the first items of a node under `!name`, which must be of these kinds."""
    items = node[: len(kinds)] if isinstance(node, Metadata) else []
    if len(items) < len(kinds) or not all(map(isinstance, items, kinds)):
        raise LlvmError(f"!{name} is malformed: {node}", module.name)
    return items


def _from_dxc(module: Module) -> DxilMetadata:
    profile, *model = _fields(module, "dx.shaderModel", module.metadata["dx.shaderModel"][0], str, int, int)
    stage = _PROFILES.get(profile, "unknown")
    entries = []
    for node in module.metadata.get("dx.entryPoints", []):
        function, name, _, _, properties = _fields(
            module, "dx.entryPoints", node, object, str, object, object, Metadata | None
        )
        if function is not None:  # A library's first record holds only its resources.
            entries.append(_dxc_entry(module, name, stage, list(properties or ())))
    versions = _version_node(module, "dx.version"), _version_node(module, "dx.valver")
    return DxilMetadata(tuple(model), versions[0], stage, versions[1], tuple(entries))


def _dxc_entry(module: Module, name: str, stage: str, properties: list[Any]) -> Entry:
    tagged = dict(zip(properties[::2], properties[1::2], strict=False))
    if _SHADER_KIND_TAG in tagged:
        stage = dict(enumerate(_DXC_STAGES)).get(tagged[_SHADER_KIND_TAG], "unknown")
    states = [_fields(module, "dx.entryPoints", tagged[tag], Metadata)[0] for tag in _STATE_TAGS if tag in tagged]
    threads = states[0] if states else tagged.get(_THREADS_TAG)
    if threads is None:
        return Entry(name, stage)
    return Entry(name, stage, tuple(_fields(module, "dx.entryPoints", threads, int, int, int)))
