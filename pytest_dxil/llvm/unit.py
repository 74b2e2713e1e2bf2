"""Owns one module and its context, and knows which Python objects point into them."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from collections.abc import Iterator
from typing import Any

from pytest_dxil.llvm.capi import Api, Ref, decode, encode
from pytest_dxil.llvm.errors import LlvmError

_RETURN_STATUS = 2


class Unit:
    def __init__(self, api: Api, source: bytes, name: str) -> None:
        self.api = api
        self._context: Ref = api.ContextCreate()
        # The context frees its modules. At exit LLVM's own statics may be gone already.
        self._finalizer = weakref.finalize(self, api.ContextDispose, self._context)
        self._finalizer.atexit = False
        if unique_debug_types := api.cpp("_ZN4llvm11LLVMContext26enableDebugTypeODRUniquingEv"):  # As `opt` does.
            unique_debug_types(self._context)
        self._module = self._parse(source, name)
        self.handles: dict[Ref, Any] = {}
        """A handle is alive while it is here or in `constant_handles`."""
        self.constant_handles: dict[Ref, Any] = {}
        """Constants made of other values, which LLVM frees and rebuilds when a global among them changes."""

    @property
    def module(self) -> Ref:
        self.check_open()
        return self._module

    @property
    def context(self) -> Ref:
        self.check_open()
        return self._context

    def check_open(self) -> None:
        if not self._finalizer.alive:
            raise ReferenceError("this object's module is closed: the test or the pass that had it is over")

    def close(self) -> None:
        self.forget_all()
        self._finalizer()

    def forget_all(self) -> None:
        self.handles.clear()
        self.constant_handles.clear()

    def erase_instruction(self, instruction: Ref) -> None:
        self.handles.pop(instruction, None)
        self.api.InstructionEraseFromParent(instruction)

    def text(self) -> bytes:
        return self.api.take_message(self.api.PrintModuleToString(self.module))

    def bitcode(self) -> bytes:
        buffer = self.api.WriteBitcodeToMemoryBuffer(self.module)
        data = ctypes.string_at(self.api.GetBufferStart(buffer), self.api.GetBufferSize(buffer))
        self.api.DisposeMemoryBuffer(buffer)
        return data

    def verify(self, complaint: str) -> None:
        message = ctypes.c_void_p()
        broken = self.api.VerifyModule(self.module, _RETURN_STATUS, ctypes.byref(message))
        faults = decode(self.api.take_message(message))
        if broken:
            raise LlvmError(f"{complaint}\n{faults.rstrip()}")

    @contextlib.contextmanager
    def scratch(self, text: str) -> Iterator[Ref]:
        """Parse a throwaway module, whose types, constants and attributes are this module's too."""
        layout = decode(self.api.GetDataLayoutStr(self.module))
        try:
            module = self._parse(encode(f'target datalayout = "{layout}"\n{text}'), "<new>")
        except LlvmError as error:
            raise LlvmError(error.cause.partition(" error: ")[2]) from None
        try:
            yield module
        finally:
            self.api.DisposeModule(module)

    @contextlib.contextmanager
    def builder(self) -> Iterator[Ref]:
        builder = self.api.CreateBuilderInContext(self.context)
        try:
            yield builder
        finally:
            self.api.DisposeBuilder(builder)

    def _parse(self, source: bytes, name: str) -> Ref:
        buffer = self.api.CreateMemoryBufferWithMemoryRangeCopy(source, len(source), encode(name))
        module, message = ctypes.c_void_p(), ctypes.c_void_p()
        self.api.ParseIRInContext2(self._context, buffer, ctypes.byref(module), ctypes.byref(message))
        self.api.DisposeMemoryBuffer(buffer)
        if not module.value:
            raise LlvmError(decode(self.api.take_message(message)).rstrip())
        return module.value
