"""Works out from a test's commands which files it depends on. When in doubt, a file counts."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_dxil.features.watch import kinds
from pytest_dxil.features.watch.messages import Inputs
from pytest_dxil.system import elf
from pytest_dxil.system.programs import LIBRARY_PATH_VARIABLE, find_program
from pytest_dxil.transcript import Step

_SCANNED_BYTES = 4 << 20
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'|&;<>()`])+""")
# `-Ipath`, `@path`, `--flag=path` and `-Wl,a,path`.
_OPTION_START = re.compile(r"-[A-Za-z][-A-Za-z]*(?=[/.]|[A-Za-z]:[/\\])|[-/][A-Z]|@")
_SEPARATOR = re.compile(rf"[=,{os.pathsep}]")
# C's and HLSL's directives, an assembler's, TableGen's and a linker script's.
_INCLUDE = re.compile(rb'(?:include|include_next|import|embed|incbin|INCLUDE)[ \t(]*["<]([^">\n\0]{1,500})[">]')
_CONSOLE_SCRIPT = re.compile(rb"^from (\w+)[\w.]* import \w+", re.MULTILINE)
_NOT_FILES = ("/dev/", "/proc/", "/sys/")


class Script(NamedTuple):
    """What is known of one run of a test."""

    path: str
    root: str
    cwd: str
    env: Mapping[str, str]
    lines: Sequence[str] = ()
    """Its commands after substitutions. Unlike `steps` they show what bash ran, and what could not start."""
    steps: Sequence[Step] = ()
    libraries: Sequence[str] = ()
    """Those that stood in for executables."""


class InputFinder:
    """It remembers what it finds on disk, so it serves one round."""

    def __init__(self, scratch: str) -> None:
        self._scratch = os.path.join(os.path.realpath(scratch), "")
        self._real = functools.cache(os.path.realpath)
        self._includes = functools.lru_cache(maxsize=4096)(_includes)
        self._program = functools.cache(lambda name, path: find_program(name, {"PATH": path}, os.curdir))
        self._tool_folders = functools.cache(_tool_folders)

    def of(self, script: Script) -> Inputs:
        named = {path for path in map(self._placed, self._named(script)) if self._may_be_input(path, script)}
        named -= {self._placed(path) for step in script.steps for path in _written_by(step)}
        folders = set(filter(os.path.isdir, named))
        files = {self._placed(script.path), *map(self._placed, script.libraries), *(named - folders)}
        files = self._with_includes(files, [*folders, script.cwd])
        files = {path for path in files | set(map(self._real, files)) if self._may_be_input(path, script)}
        libraries, packages = set(), set()
        for path in files - {script.path}:
            of_libraries, of_modules = self._tool_folders(path, script.env.get(LIBRARY_PATH_VARIABLE, ""))
            libraries.update(of_libraries)
            packages.update(of_modules)
        inside = [folder for folder in map(self._real, folders) if _is_within(folder, script.root)]
        return Inputs(sorted({script.path, *files}), sorted(inside), sorted(libraries), sorted(packages))

    def _named(self, script: Script) -> Iterator[str]:
        words = {(script.cwd, re.sub("[\"']", "", word)) for line in script.lines for word in _WORD.findall(line)}
        words |= {(step.cwd, word) for step in script.steps for word in (*step.argv, step.stdin_path or "")}
        for cwd, word in words:
            option = _OPTION_START.match(word)
            for part in {word, word[option.end() if option else 0 :], *_SEPARATOR.split(word)}:
                if not part or part.startswith("-") or "\0" in part:
                    continue
                path = os.path.join(cwd, part)
                # A file that is missing now may be the next that the user writes.
                if os.path.exists(path) or (os.path.isabs(part) and os.path.isdir(os.path.dirname(part))):
                    yield path
                elif not os.path.dirname(part) and (program := self._program(part, script.env.get("PATH", ""))):
                    yield program

    def _placed(self, path: str) -> str:
        """Follow the links among its folders. If it is a link itself, both it and its target may be replaced."""
        folder, name = os.path.split(path)
        return self._real(path) if name in ("", os.curdir, os.pardir) else os.path.join(self._real(folder), name)

    def _may_be_input(self, path: str, script: Script) -> bool:
        if path.startswith((*_NOT_FILES, self._scratch)) or _is_within(path, self._real(f"{script.cwd}/Output")):
            return False
        if _is_within(path, script.root):
            return not kinds.is_noise(path, script.root)
        return os.path.dirname(path) != os.path.dirname(os.path.dirname(path)) or os.path.exists(path)  # `/Zi`.

    def _with_includes(self, files: set[str], folders: list[str]) -> set[str]:
        found, pending = set(files), list(files)
        while pending:
            path = pending.pop()
            for name in self._includes(path):
                candidates = (os.path.join(folder, name) for folder in folders)
                beside = os.path.join(os.path.dirname(path), name)
                paths = set(map(self._placed, list(filter(os.path.isfile, [beside, *candidates])) or [beside]))
                pending += paths - found
                found |= paths
        return found


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _written_by(step: Step) -> Iterator[str]:
    outputs = [word for option, word in zip(step.argv, step.argv[1:], strict=False) if option in ("-o", "-Fo", "-Fc")]
    return (os.path.join(step.cwd, path) for path in (step.stdout_path, step.stderr_path, *outputs) if path)


def _includes(path: str) -> set[str]:
    if b"\0" in (kinds.head(path, 1024) or b"\0"):
        return set()
    names = _INCLUDE.findall(kinds.head(path, _SCANNED_BYTES) or b"")
    return {name.decode(errors="replace").replace("\\", "/") for name in names}


def _tool_folders(path: str, search_path: str) -> tuple[list[str], list[str]]:
    """Return where the file looks for libraries and for Python modules, if it is a program."""
    folder = os.path.dirname(path)
    if kinds.is_built(path):
        run_paths: Iterable[str] = ()
        with contextlib.suppress(OSError, ValueError), elf.mapped(path) as content:
            run_paths = ":".join(elf.run_paths(content)).split(":") if content[:6] == elf.MAGIC else ()
        searched = [folder, f"{folder}/../lib", *(re.sub(r"\$\{?ORIGIN\}?", lambda _: folder, at) for at in run_paths)]
        searched += search_path.split(os.pathsep) * (sys.platform != "win32")  # There it is all of PATH.
        return [os.path.realpath(each) for each in searched if os.path.isdir(each)], []
    packages = [folder] if path.endswith(".py") else []
    start = kinds.head(path, 1024) or b""
    if start.startswith(b"#!") and (script := _CONSOLE_SCRIPT.search(start)):
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(script[1].decode())
            packages += (spec and spec.submodule_search_locations) or []
    return [], [each for each in map(os.path.realpath, packages) if kinds.is_users_python(os.path.join(each, ""))]


class NewModules:
    """Names each Python module of the user's once, after this process has imported it."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def take(self) -> list[str]:
        if len(sys.modules) == len(self._seen):
            return []
        modules = dict(sys.modules)
        files = [getattr(modules[name], "__dict__", {}).get("__file__") for name in modules.keys() - self._seen]
        self._seen = set(modules)
        files = [file for file in files if isinstance(file, str) and kinds.is_users_python(file)]
        return list(filter(kinds.is_users_python, map(os.path.realpath, files)))
