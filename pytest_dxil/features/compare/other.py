"""The other compiler, and how a test's commands are turned to it."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pytest_dxil.dxc.executables import LIBRARY_NAME, library_of
from pytest_dxil.dxc.locate import DEMO
from pytest_dxil.errors import InputError, os_error_as
from pytest_dxil.run.tools.builtin import DXC_NAMES
from pytest_dxil.system.programs import LIBRARY_PATH_VARIABLE, find_program, program_name
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import CHECKERS, Step

_NO_COMPILERS = CHECKERS | {"not", "split-file", "xfail"}
_SYSTEM_FOLDERS = ("/bin", "/usr/bin")
_ROOT = r"(?:/|[A-Za-z]:[/\\])"
_PATH = re.compile(rf"""(?<=["']){_ROOT}[^"'\n]+(?=["'])|(?<![^\s=|&;(`,]){_ROOT}[^\s"'|&;<>()`,]+""")
_WORD = re.compile(r"""[^\s"'|&;<>()`=]+""")
_HEADERS = re.compile(r"clang[/\\][\d.]+(?=[/\\]|$)")
_LIBRARY = re.compile(r"\.(?:dll|dylib|so[.\d]*)$")


class Other:
    """`given` is a folder of tools, a DXC library or `demo`. Raises InputError if it is none of them."""

    def __init__(self, given: str) -> None:
        self.folder = ""
        """Empty for a library."""
        self.library: str | None = given
        self._programs: dict[str, str] = {}
        self._twin_of = functools.cache(self._find_twin)
        if os.path.isdir(given):
            self._read_folder(given)
        elif given != DEMO and not os.path.isfile(given):
            raise InputError("there is no such folder of tools or DXC library", given)

    def _read_folder(self, given: str) -> None:
        if not _programs_in(given) and os.path.isdir(inner := os.path.join(given, "bin")):
            given = inner
        self.folder, self._programs = given, _programs_in(given)
        libraries = [os.path.join(given, each, LIBRARY_NAME) for each in (".", "lib", "../lib")]
        if dxc := self._programs.get("dxc"):
            self.library = library_of(dxc, "dxc", {})
        else:
            self.library = next(map(os.path.normpath, filter(os.path.isfile, libraries)), None)
        files = (name for place in self._places for name in glob.glob(os.path.join(glob.escape(place), "*")))
        if not (self._programs or self.library or any(map(_LIBRARY.search, files))):
            raise InputError("this folder has no programs, and no libraries", given)

    @property
    def _places(self) -> list[str]:
        """The folders below which the other build has its files."""
        build = os.path.dirname(self.folder) if os.path.basename(self.folder) in ("bin", "lib") else self.folder
        return list(dict.fromkeys([build, self.folder, os.path.join(build, "lib")]))

    def library_error(self) -> InputError | None:
        """Return why a library that was given by itself cannot be used. A folder may be meant for its other tools."""
        if self.folder or not self.library:
            return None
        from pytest_dxil.run.tools.dxc import DxcTools

        tools = DxcTools(self.library)
        try:
            return tools.session_of(self.library, "named by --lit-compare").check()
        finally:
            tools.close()

    def has(self, name: str) -> bool:
        return name in self._programs or (name in DXC_NAMES and self.library is not None)

    @property
    def holds_dxc(self) -> bool:
        return "dxc" in self._programs

    def holds(self, path: str) -> bool:
        """Return whether this file is a part of the other build."""
        own = self._programs.get(program_name(path)) or self._twin_of(path)
        return own is not None and _slashed(path) == _slashed(own)

    def is_named_by(self, word: str) -> bool:
        return self.has(word) or any(map(self.holds, [word, *_PATH.findall(word)]))

    def is_used_by(self, command: str, own_folders: tuple[str, ...]) -> bool:
        names = map(program_name, _WORD.findall(command))
        return any(map(self.has, names)) or bool(self._twins(command, own_folders))

    def lacking(self, steps: Iterable[Step], own_folders: tuple[str, ...]) -> list[str]:
        """Return the programs and the libraries of these commands that the other build has none of."""
        names = set()
        for step in steps if self.folder else ():
            libraries = [path for word in step.argv[1:] for path in _PATH.findall(word) if _LIBRARY.search(path)]
            for path in filter(None, [step.executable, *libraries]):
                is_known = _slashed(path).startswith(own_folders) or self.has(program_name(path)) or self._twin_of(path)
                if not is_known and os.path.dirname(_real(path)) not in _SYSTEM_FOLDERS and os.path.isfile(path):
                    names.add(program_name(path))
        return sorted(name for name in names - _NO_COMPILERS if not name.startswith("python"))

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables by which a test finds the other build's tools, and they load their own libraries."""
        changes = {"PATH": self.folder} if self._programs else {}
        if self.folder and LIBRARY_PATH_VARIABLE != "PATH" and env.get(LIBRARY_PATH_VARIABLE):
            changes[LIBRARY_PATH_VARIABLE] = os.pathsep.join([self.folder, _libraries_of(self.folder)])
        changes = {name: os.pathsep.join(filter(None, [first, env.get(name)])) for name, first in changes.items()}
        named = ((name, self._twin_of(value)) for name, value in env.items() if _LIBRARY.search(value))
        return {**{name: twin for name, twin in named if twin}, **changes}

    def rewritten(self, command: str, own_folders: tuple[str, ...]) -> str:
        """Replace the path of each tool and plugin, and of the headers of their build. `own_folders` stay."""
        twins = self._twins(command, own_folders)

        def replacement(found: re.Match[str]) -> str:
            if (twin := twins.get(found[0])) is None:
                return found[0]
            twin = twin.replace(os.sep, "/")
            return twin if command[found.start() - 1 : found.start()] in ("'", '"') else to_paste([twin])

        return _PATH.sub(replacement, command) if twins else command

    def _twins(self, command: str, own_folders: tuple[str, ...]) -> dict[str, str]:
        paths = {path for path in _PATH.findall(command) if not _slashed(path).startswith(own_folders)}
        twins = {path: twin for path in paths if (twin := self._twin_of(path))}
        for libraries in {_libraries_of(os.path.dirname(tool)) for tool in twins}:
            inside = (path for path in paths if os.path.normpath(path).startswith(libraries + os.sep))
            twins = {**{path: twin for path in inside for twin in self._twins_in_lib(path, libraries)}, **twins}
        return twins

    def _find_twin(self, path: str) -> str | None:
        """Return the other build's program or library whose path ends most like this one."""
        is_library = bool(_LIBRARY.search(path)) and os.path.isfile(path)
        if not self.folder or not (is_library or (os.path.isabs(path) and find_program(path, {}, os.curdir))):
            return None
        if not is_library and (program_name(path) in self._programs or program_name(path) in _NO_COMPILERS):
            return self._programs.get(program_name(path))
        parts = Path(os.path.normpath(path)).parts
        endings = (os.path.join(*parts[start:]) for start in range(1, len(parts)))
        return next(filter(os.path.isfile, (os.path.join(at, end) for end in endings for at in self._places)), None)

    def _twins_in_lib(self, path: str, libraries: str) -> Iterator[str]:
        """Clang's headers lie in a folder that is named after its version."""
        rest = _HEADERS.sub("clang/*", glob.escape(os.path.relpath(path, libraries)))
        yield from sorted(glob.glob(os.path.join(glob.escape(_libraries_of(self.folder)), rest)))[-1:]


def as_prefixes(*folders: str) -> tuple[str, ...]:
    return tuple(_slashed(os.path.join(folder, "")) for folder in folders)


_real = functools.cache(os.path.realpath)


def _slashed(path: str) -> str:
    return os.path.normcase(path).replace(os.sep, "/")


def _libraries_of(folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.pardir, "lib"))


def _programs_in(folder: str) -> dict[str, str]:
    with os_error_as("cannot be read", folder):
        names = set(map(program_name, os.listdir(folder))) - _NO_COMPILERS
    names = {name for name in names if not (_LIBRARY.search(name) or name.endswith((".lib", ".pdb")))}
    return {name: path for name in names if (path := find_program(name, {"PATH": folder}, folder))}
