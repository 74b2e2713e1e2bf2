"""Runs a checkout's own configs as if there were a build, so that features and substitutions are DXC's and not ours.

We do CMake's part: fill in the checkout's template of a site config, and answer for the two programs that it asks.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from pytest_dxil.dxc import tree
from pytest_dxil.dxc.commands.about import Abilities
from pytest_dxil.errors import InputError
from pytest_dxil.run.suite.dxc_tree.old_lit import DXC_TRIPLE
from pytest_dxil.run.tools.builtin import DXC_NAMES

_VARIABLE = re.compile(r"@(\w+)@")
_SPECIAL = re.compile(r"""[\s"'`$&;|<>()*?]""")
_FOUND = (*DXC_NAMES, "dxc_batch", "FileCheck", "count", "not", "llvm-config")
_WRITE_ARGUMENT = "import sys; print(sys.argv[1])"


def load_without_build(config: Any, settings: Any, folder: str, library: Abilities, build: str) -> None:
    """`folder` is the checkout's `tools/clang/test`. All that its tests write goes under `build`."""
    build = _as_one_word(build)
    if found := _SPECIAL.search(folder):
        cause = f"the checkout's path has {found[0]!r}, and DXC's lit tests do not quote %s, so most of them will fail"
        settings.warnings.append(f"{folder}: {cause}")
    tools, site = Path(build, "bin"), Path(build, "test", "lit.site.cfg")
    site.parent.mkdir()
    template = Path(folder, tree.SITE_TEMPLATE).read_text(encoding="utf-8-sig", errors="replace")
    site.write_text(_fill(template, _variables(folder, build, tools, library)), encoding="ascii", errors="replace")
    answers = {"dxc": library.version_line, "llvm-config": "OFF\n"}  # No assertions, and no targets.
    try:
        with _programs_in(tools, answers), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "invalid escape sequence")  # The config of v1.8.2405 has one.
            config.load_from_path(str(site), settings)
    finally:
        site.unlink()
    if sys.platform == "win32" and getattr(config.test_format, "execute_external", False):
        raise InputError("on Windows only lit's own shell runs a checkout with no build: unset LIT_USE_INTERNAL_SHELL")
    # On Windows lit finds paths in lower case, and no file is left to tell ours from PyPI's `filecheck`.
    config.substitutions = [
        (pattern, re.sub(r"\bfilecheck\.exe$", "FileCheck.exe", value) if isinstance(value, str) else value)
        for pattern, value in config.substitutions
    ]
    config.unbuilt_tools_dir = tools.as_posix()
    config.filecheck_dialect = "dxc"
    config.substitutions.append(("%batch", f"{tools.as_posix()}/dxc_batch"))  # DXC has it on Windows only.


def _as_one_word(folder: str) -> str:
    """RUN lines do not quote `%dxc` or `%t`, and `rm -rf %t` must not get half a path."""
    if sys.platform == "win32" and _SPECIAL.search(folder):
        short = ctypes.create_unicode_buffer(1024)
        if 0 < ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short)) < len(short):
            folder = short.value
    if found := _SPECIAL.search(folder):
        raise InputError(
            f"DXC's tests cannot work in this temporary folder, whose path has {found[0]!r}: set TMPDIR to another",
            folder,
        )
    return folder


def _variables(folder: str, build: str, tools: Path, library: Abilities) -> dict[str, str]:
    clang = Path(folder).parent
    paths: dict[str, str | Path] = {
        "LLVM_SOURCE_DIR": tree.root_of(folder),
        "CLANG_SOURCE_DIR": clang,
        "HLSL_HEADERS_DIR": clang / "lib" / "Headers" / "hlsl",
        **dict.fromkeys(("LLVM_BINARY_DIR", "CLANG_BINARY_DIR"), build),
        **dict.fromkeys(("LLVM_TOOLS_DIR", "CLANG_TOOLS_DIR", "LLVM_LIBS_DIR", "SHLIBDIR"), tools),
    }
    system = {"win32": "pc-win32", "darwin": "apple-darwin"}.get(sys.platform, "unknown-linux-gnu")
    return {
        **{name: Path(path).as_posix() for name, path in paths.items()},
        "TARGET_TRIPLE": DXC_TRIPLE,
        "LLVM_HOST_TRIPLE": f"{platform.machine().lower().replace('amd64', 'x86_64') or 'unknown'}-{system}",
        "HOST_ARCH": platform.machine(),
        "ENABLE_SPIRV_CODEGEN": "ON" if library.spirv else "OFF",
        "ENABLE_METAL_CODEGEN": "ON" if library.metal else "OFF",
    }


def _fill(template: str, variables: Mapping[str, str]) -> str:
    """Any other variable is an option that is off: empty in a string, and 0 outside one."""

    def value(found: re.Match[str]) -> str:
        before = template[template.rfind("\n", 0, found.start()) + 1 : found.start()]
        is_quoted = before.count('"') % 2 or before.count("'") % 2
        text = variables.get(found[1], "" if is_quoted else "0")
        return text.encode("unicode_escape").decode().replace('"', r"\"").replace("'", r"\'")

    return _VARIABLE.sub(value, template)


@contextlib.contextmanager
def _programs_in(tools: Path, answers: Mapping[str, str]) -> Iterator[None]:
    """While the config loads, it finds these programs. After that a command that names one is served or skipped."""
    tools.mkdir()
    for name in _FOUND:
        (tools / (f"{name}.exe" if sys.platform == "win32" else name)).touch(0o700)
    start = subprocess.Popen

    def answering(args: Any, *more: Any, **options: Any) -> Any:
        program = Path(args if isinstance(args, str | os.PathLike) else args[0])
        if program.parent == tools and program.stem in answers:  # Windows could not start a script of that name.
            args, options["env"] = [sys.executable, "-I", "-S", "-c", _WRITE_ARGUMENT, answers[program.stem]], None
        return start(args, *more, **options)

    try:
        with mock.patch.object(subprocess, "Popen", answering):
            yield
    finally:
        shutil.rmtree(tools)
