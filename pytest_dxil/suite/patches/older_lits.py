"""Gives the `lit` package back what configs written for earlier releases rely on."""

from __future__ import annotations

import functools
import os
import subprocess
from collections.abc import Sequence
from typing import Any

import lit.formats
import lit.llvm.config
import lit.TestRunner
import lit.util

from pytest_dxil.suite.dxc_tree.taef import TaefTest


@functools.cache
def install() -> None:
    _allow_external_shell()
    _restore_shell_feature()
    _restore_output_folder_substitutions()
    for name, helper in {
        "capture": _capture,
        "convert_string": _to_string,
        "mkdir_p": _mkdir_p,
        "to_bytes": _to_bytes,
        "to_string": _to_string,
    }.items():
        vars(lit.util).setdefault(name, helper)
    vars(lit.formats).setdefault("TaefTest", TaefTest)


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
    return subprocess.run(args, env=env, capture_output=True, text=True, errors="replace", check=True).stdout


def _mkdir_p(path: str) -> None:
    os.makedirs(path or ".", exist_ok=True)


def _to_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode()


def _to_string(data: str | bytes) -> str:
    return data if isinstance(data, str) else data.decode(errors="replace")
