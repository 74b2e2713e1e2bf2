"""Target machines, which give passes their cost models and a module its default data layout."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator

from pytest_dxil.llvm.capi import Api, Ref

_BACK_ENDS = """AArch64 AMDGPU ARC ARM AVR BPF CSKY DirectX Hexagon Lanai LoongArch M68k Mips MSP430 NVPTX PowerPC RISCV
    Sparc SPIRV SystemZ VE WebAssembly X86 XCore Xtensa"""
_DXIL_LAYOUT = (
    b"e-m:e-p:32:32-i1:32-i8:8-i16:16-i32:32-i64:64-f16:16-f32:32-f64:64-n8:16:32:64-v48:16:16-v96:32:32-v192:64:64"
)
_DEFAULT = 0


@contextlib.contextmanager
def target_machine(api: Api, triple: bytes) -> Iterator[Ref | None]:
    """Yield None if this LLVM has no back end for the triple."""
    target, message = ctypes.c_void_p(), ctypes.c_void_p()
    if triple:
        _register_back_ends(api)
        api.GetTargetFromTriple(triple, ctypes.byref(target), ctypes.byref(message))
        api.take_message(message)
    machine = api.CreateTargetMachine(target, triple, b"", b"", _DEFAULT, _DEFAULT, _DEFAULT) if target else None
    try:
        yield machine
    finally:
        api.DisposeTargetMachine(machine)


@functools.cache
def default_layout(api: Api, triple: bytes) -> bytes:
    """Return the layout that `opt` gives a module that has none, or nothing if it is not known."""
    architecture = triple.partition(b"-")[0]
    with target_machine(api, b"spirv64" if architecture in (b"spir", b"spir64") else triple) as machine:
        if not machine:
            return _DXIL_LAYOUT if architecture.startswith(b"dxil") else b""
        layout = api.CreateTargetDataLayout(machine)
        text = api.take_message(api.CopyStringRepOfTargetData(layout))
        api.DisposeTargetData(layout)
        return text


@functools.cache
def _register_back_ends(api: Api) -> None:
    for back_end in _BACK_ENDS.split():
        for part in ("TargetInfo", "Target", "TargetMC", "AsmParser"):
            if initialize := getattr(api.library, f"LLVMInitialize{back_end}{part}", None):
                initialize()
