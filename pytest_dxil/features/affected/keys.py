"""Digests of what a test depends on besides files: its config, the run's options, and the machine."""

from __future__ import annotations

import contextlib
import enum
import hashlib
import os
import platform
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

from pytest_dxil.features.feature import Settings, Test
from pytest_dxil.process.observe import events

_OPTIONS = (
    "lit_timeout", "lit_spawn", "lit_spawn_tools", "lit_preload", "lit_verify", "lit_regenerate", "lit_lint",
    "lit_mutate", "lit_compare", "dxil_coverage", "dxc_library", "dxil_libllvm", "runxfail",
)  # fmt: skip
_OUR_VARIABLES = re.compile(r"(DXC|DXIL|LD|DYLD|PYTEST_DXIL|FILECHECK|LLVM)_|LIT_PRESERVES_TMP$|PATH$")
_PASSING_VARIABLES = re.compile(r"TMP$|TMPDIR$|TEMP$|TEMPDIR$|PYTEST_(?!DXIL)|PYTEST_DXIL_WATCH$|_$|OLDPWD$|SHLVL$")
_SCRATCH = re.compile(r"pytest-dxil-\w{8}([/\\]+\w+-\w{8})?(?=[/\\'])")
_NO_STATE = ("parent", "lit_config", "litConfig", "test_times", "__dict__", "__weakref__", "__builtins__")


class Keys:
    def __init__(self, settings: Settings) -> None:
        options = {}
        for name in _OPTIONS:
            with contextlib.suppress(ValueError):  # Not under this command.
                options[name] = settings.get(name)
        ours = {name: value for name, value in os.environ.items() if _OUR_VARIABLES.match(name)}
        runner = getattr(sys.modules.get("lit.TestRunner"), "__dict__", {})  # A config may have patched it.
        patches = {name: each for name, each in runner.items() if callable(each) and not _is_imported(each)}
        self._of_run = _describe((options, ours, patches), set())
        self._last: tuple[object, str] = (None, "")
        self._of_config: dict[Any, str] = {}
        self._known: dict[tuple[Any, str], bytes] = {}

    def of(self, test: Test) -> bytes:
        """Return nothing for a test that may depend on anything."""
        if (terms := test.terms) is None:
            return b""
        if terms is not self._last[0]:  # The tests of a folder often share one.
            self._last = terms, _describe(terms, set())
        config, told = test.config, self._last[1]
        if (config, told) not in self._known:
            if config not in self._of_config:
                self._of_config[config] = _describe(config, set())
            text = _SCRATCH.sub("", f"{self._of_run} {self._of_config[config]} {told}")
            self._known[config, told] = hashlib.sha256(ascii(text).encode()).digest()[:12]
        return self._known[config, told]


def machine() -> str:
    """Return what a record shares with the machines that it is good for. A tool may ask the processor what it is."""
    facts: list[object] = [sys.version, sys.platform, platform.machine()]
    if sys.platform != "win32":
        os.umask(mask := os.umask(0o22))
        facts += [os.uname().release, os.getuid(), mask]
    with contextlib.suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        facts += re.findall(
            rb"^(?:model name|flags|Features)\s*:.*", file.read(8192).partition(b"\n\n")[0], re.MULTILINE
        )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _describe(value: Any, within: set[int]) -> str:
    """Return a text that is the same for two values only if they act alike, as far as Python shows that."""
    if value is None or isinstance(value, (str, bytes, int, float, os.PathLike, enum.Enum)):
        return repr(value)
    if isinstance(value, re.Pattern):
        return f"{value.pattern!r}/{value.flags}"
    if id(value) in within:
        return "..."
    within = within | {id(value)}
    if isinstance(value, Mapping):
        kept = (
            pair for pair in value.items() if pair[0] not in _NO_STATE and not _PASSING_VARIABLES.match(str(pair[0]))
        )
        return "{" + ",".join(sorted(_describe(pair, within) for pair in kept)) + "}"
    if isinstance(value, (set, frozenset)):
        return "{" + ",".join(sorted(_describe(each, within) for each in value)) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join([_describe(each, within) for each in value]) + "]"
    return _describe(_parts_of(value), within)


def _parts_of(value: Any) -> object:
    """Code from a module counts by its name, since the module's file is an input. A config's own code has no module."""
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.FunctionType) and value.__globals__ is vars(events):  # Our wrapper, as of `os.stat`.
        return vars(value)["__wrapped__"]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        names = () if _is_imported(value) else _names_in(value.__code__)
        return (
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            cells,
            {name: value.__globals__.get(name) for name in names},
        )
    if isinstance(value, type):
        return (value.__module__, value.__qualname__) if _is_imported(value) else (value.__bases__, dict(vars(value)))
    if type(value).__name__ in ("Settings", "CommandSettings", "LitConfig"):
        return getattr(value, "params", None)
    slots = ("func", "args", "keywords", "__func__", "fget", *getattr(type(value), "__slots__", ()))
    text = re.sub(r" at 0x\w+", "", repr(value)) if not hasattr(value, "__dict__") else ""
    return type(value), getattr(value, "__dict__", None), text, [getattr(value, name, None) for name in slots]


def _is_imported(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    if isinstance(value, types.FunctionType):
        return value.__globals__ is getattr(module, "__dict__", None) or value.__code__.co_filename == getattr(
            module, "__file__", None
        )
    return not isinstance(value, type) or getattr(module, value.__name__, None) is value


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)))
