"""Gives the `lit` package back what configs and formats written for earlier releases rely on."""

from __future__ import annotations

import dis
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import lit.formats
import lit.InprocBuiltins
import lit.LitConfig
import lit.llvm.config
import lit.ShCommands
import lit.TestRunner
import lit.util

from pytest_dxil.process.program import run_program
from pytest_dxil.run.suite.dxc_tree.old_lit import TaefTest


@functools.cache
def install() -> None:
    _allow_external_shell()
    _restore_shell_feature()
    _restore_output_folder_substitutions()
    _accept_quiet()
    for name in ("executeScript", "executeScriptInternal"):
        setattr(lit.TestRunner, name, _with_four_or_five_values(getattr(lit.TestRunner, name)))
    _restore_names()


def _restore_names() -> None:
    text = {"to_bytes": _to_bytes, "to_string": _to_string, "to_unicode": _to_string}
    builtins = {name: value for name, value in vars(lit.InprocBuiltins).items() if name.startswith("executeBuiltin")}
    utilities = {
        "capture": _capture,
        "convert_string": _to_string,
        "is_string": lambda value: isinstance(value, str),
        "mkdir": _mkdir,
        "mkdir_p": _mkdir_p,
    }
    for module, names in (
        (lit.util, text | utilities),
        (lit.TestRunner, text | builtins | {"GlobItem": lit.ShCommands.GlobItem}),
        (lit.formats, {"TaefTest": TaefTest}),
    ):
        for name, value in names.items():
            vars(module).setdefault(name, value)


def _accept_quiet() -> None:
    """Until lit 21, `quiet` stood where `diagnostic_level` does."""
    initialize = lit.LitConfig.LitConfig.__init__

    @functools.wraps(initialize)
    def with_quiet(self: Any, progname: str, path: Any, diagnostic_level: Any = None, *rest: Any, **named: Any) -> None:
        level = named.pop("quiet", diagnostic_level)
        if not isinstance(level, str):
            level = "error" if level else "note"
        initialize(self, progname, path, level, *rest, **named)
        self.quiet = level == "error"

    lit.LitConfig.LitConfig.__init__ = with_quiet


class _ScriptResult(tuple[Any, ...]):
    """lit 22 added a fifth value. Only the statement that unpacks it shows which lit a format was written for."""

    def __iter__(self) -> Iterator[Any]:
        caller = sys._getframe(1)
        operation, count = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        return iter(self[:4]) if (dis.opname[operation], count) == ("UNPACK_SEQUENCE", 4) else super().__iter__()


def _with_four_or_five_values(execute: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(execute)
    def executing(*arguments: Any, **named: Any) -> Any:
        result = execute(*arguments, **named)
        return _ScriptResult(result) if isinstance(result, tuple) else result

    return executing


def _restore_shell_feature() -> None:
    initialize = lit.llvm.config.LLVMConfig.__init__

    @functools.wraps(initialize)
    def with_shell_feature(self: Any, lit_config: Any, config: Any) -> None:
        initialize(self, lit_config, config)
        if not self.use_lit_shell:
            config.available_features.add("shell")

    lit.llvm.config.LLVMConfig.__init__ = with_shell_feature


def stringify_substitutions(config: Any) -> None:
    """DXC's config gives None for each tool that is not built."""
    config.substitutions = [
        (pattern, value if isinstance(value, str) or hasattr(value, "substitution") else str(value))
        for pattern, value in config.substitutions
    ]


def _allow_external_shell() -> None:
    initialize = lit.formats.ShTest.__init__

    @functools.wraps(initialize)
    def forced(self: Any, *args: Any, **options: Any) -> None:
        initialize(self, *args[:3], **{**options, "force_execute_external": True})

    lit.formats.ShTest.__init__ = forced


def _restore_output_folder_substitutions() -> None:
    defaults = lit.TestRunner.getDefaultSubstitutions

    @functools.wraps(defaults)
    def with_output_folder(test: Any, tmpDir: str, tmpBase: str, normalize_slashes: bool = False) -> list[Any]:
        folder = tmpDir.replace("\\", "/") if normalize_slashes else tmpDir
        forward, real = folder.replace("\\", "/"), os.path.realpath(folder)
        return [
            *defaults(test, tmpDir, tmpBase, normalize_slashes),
            ("%T", folder),
            ("%/T", forward),
            ("%{T:real}", real),
            ("%{/T:real}", real.replace("\\", "/")),
            ("%{/T:regex_replacement}", forward.replace("@", r"\@").replace("&", r"\&")),
            ("%:T", lit.TestRunner.colonNormalizePath(folder)),
        ]

    lit.TestRunner.getDefaultSubstitutions = with_output_folder


def _capture(args: Sequence[str], env: dict[str, str] | None = None) -> str:
    done = run_program(args, env=env)
    if done.exit_code:
        raise subprocess.CalledProcessError(done.exit_code, args, done.stdout, done.stderr)
    return done.stdout.decode(errors="replace").replace("\r\n", "\n")


def _mkdir(path: str) -> None:
    if not os.path.isdir(path):
        os.mkdir(path)


def _mkdir_p(path: str) -> None:
    os.makedirs(path or ".", exist_ok=True)


def _to_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode()


def _to_string(data: str | bytes) -> str:
    return data if isinstance(data, str) else data.decode(errors="replace")
