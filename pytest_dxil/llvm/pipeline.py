"""Runs LLVM's passes and Python's on one module. LLVM may end the process, so only the child comes here."""

from __future__ import annotations

import ctypes
import itertools
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.llvm.capi import Ref, decode, encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.module import Module
from pytest_dxil.llvm.passes import Registry
from pytest_dxil.llvm.pipeline_text import Element, leaves, parse, unparse
from pytest_dxil.llvm.reading import target_machine
from pytest_dxil.llvm.unit import Unit


class Pipeline:
    def __init__(self, unit: Unit, registry: Registry, *, verify: bool, verify_each: bool) -> None:
        self._unit = unit
        self._module = Module(unit)
        self._registry = registry
        self._python_steps = registry.step_names()
        self._verify = verify
        self._verify_each = verify_each
        self._results: dict[str, Any] = {}

    def run(self, text: str) -> None:
        elements = list(self._flatten(parse(text)))
        # LLVM's neighbours go to it together, so that they share its analyses as they do in `opt`.
        for in_python, group in itertools.groupby(elements, lambda element: element.name in self._python_steps):
            if in_python:
                for element in group:
                    self._run_python(element.name)
            else:
                self._run_llvm(list(group))

    def _flatten(self, elements: list[Element]) -> Iterator[Element]:
        """Lift Python's passes out of `module(...)`."""
        for element in elements:
            nested = next((leaf.name for leaf in leaves(element.inner) if leaf.name in self._python_steps), None)
            if element.inner and element.name in self._python_steps:
                raise LlvmError(f"'{element.name}' is a pass, and cannot hold others")
            if not nested:
                yield element
            elif element.name == "module":
                yield from self._flatten(element.inner)
            else:
                raise LlvmError(f"'{nested}' runs on the whole module, so it cannot stand inside {element.name}(...)")

    def _run_python(self, name: str) -> None:
        try:
            self._step(name)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            frames = itertools.dropwhile(_is_ours, traceback.extract_tb(error.__traceback__))
            lines = [*traceback.format_list(list(frames)), *traceback.format_exception_only(error)]
            raise LlvmError(f"'{name}' raised an exception:\n{''.join(lines).rstrip()}") from None
        finally:
            sys.stderr.flush()  # LLVM writes to the same descriptor next.
        if name in self._registry.passes:
            self._check(f"'{name}'")

    def _step(self, name: str) -> None:
        if described := self._registry.passes.get(name):
            self._registry.call(described, self._module, self._results)
            if described.preserves is not None:
                self._results = {kept: self._results[kept] for kept in described.preserves if kept in self._results}
            return
        action, _, analysis = name.removesuffix(">").partition("<")
        if action == "invalidate":
            self._results.pop(analysis, None)
            return
        result = self._registry.result(analysis, self._module, self._results)
        if action == "print":
            print(result, file=sys.stderr)

    def _run_llvm(self, elements: list[Element]) -> None:
        # The C API does not say what LLVM's passes kept.
        self._results.clear()
        self._unit.forget_all()
        api = self._unit.api
        with target_machine(api, api.GetTarget(self._unit.module)) as machine:
            # LLVM refuses, before it runs anything, a module pass after a function pass. What is left of a pipeline
            # after a Python pass or a pause may well start so.
            if self._try_llvm(unparse(elements), machine):
                for element in elements:
                    if refusal := self._try_llvm(str(element), machine):
                        raise LlvmError(refusal)
        self._check(f"'{unparse(elements)}'")

    def _try_llvm(self, text: str, machine: Ref | None) -> str | None:
        api = self._unit.api
        options = api.CreatePassBuilderOptions()
        api.PassBuilderOptionsSetVerifyEach(options, self._verify_each)
        error = api.RunPasses(self._unit.module, encode(text), machine, options)
        api.DisposePassBuilderOptions(options)
        if not error:
            return None
        message = api.GetErrorMessage(error)
        refusal = decode(ctypes.string_at(message))
        api.DisposeErrorMessage(message)
        return refusal

    def _check(self, passes: str) -> None:
        if self._verify:
            self._unit.verify(f"{self._module.name}: error: the module is broken after {passes}")


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return frame.filename in (__file__, Registry.call.__code__.co_filename)
