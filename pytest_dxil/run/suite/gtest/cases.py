"""Finds a folder's GoogleTest binaries, and lists their cases."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import lit.Test

from pytest_dxil.errors import InputError
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.suite.gtest.output import read_listing, shorten
from pytest_dxil.run.suite.gtest.program import USUAL, Manners, Program
from pytest_dxil.system.exit_codes import is_crash

MAX_LISTING_SECONDS = 300.0
"""In a suite that has no timeout of its own."""


def select_binaries(folder: Folder, names: Sequence[str]) -> list[str]:
    """lit finds `Release/FooTests` from the folder above. Here a binary belongs to the folder that holds it."""
    test_format = folder.config.test_format
    if _subfolder_of(folder) is None:
        return []
    suffixes, prefixes = tuple(test_format.test_suffixes), tuple(test_format.test_prefixes or [""])
    return [name for name in names if name.endswith(suffixes) and name.startswith(prefixes) and name[0] != "."]


def place_of(folder: Folder, name: str) -> str:
    """Return a binary's path in its suite as lit spells it, which is with `./` for the subfolder `.`."""
    return "/".join(_parts_of(folder, name))


def as_lit_test(folder: Folder, name: str) -> Any:
    path = os.path.join(folder.source_path, name)
    return lit.Test.Test(folder.suite, _parts_of(folder, name), folder.config, file_path=path)


def _parts_of(folder: Folder, name: str) -> tuple[str, ...]:
    subfolder = _subfolder_of(folder) or ""
    return (*folder.parts[: len(folder.parts) - len(PurePath(subfolder).parts)], subfolder, name)


def _subfolder_of(folder: Folder) -> str | None:
    for subfolder in folder.config.test_format.test_sub_dirs:
        parts = PurePath(subfolder).parts
        if not parts or folder.parts[-len(parts) :] == parts:
            return str(subfolder)
    return None


def program_of(
    path: str,
    config: Any,
    launcher: Launcher,
    seconds: float,
    cwd: str,
    changes: Mapping[str, str | None],
    manners: Manners = USUAL,
) -> Program:
    """`changes` are to the config's environment. None is a removal."""
    env = {name: value for name, value in {**config.environment, **changes}.items() if value is not None}
    return Program(path, tuple(config.test_format.prepareCmd([path])), env, cwd, launcher, seconds, manners)


def list_cases(program: Program) -> tuple[list[str], Manners]:
    """Raises InputError if the binary cannot list them."""
    program = dataclasses.replace(program, seconds=program.seconds or MAX_LISTING_SECONDS)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # A GoogleTest that has JSON reports writes its list as one too.
        report = os.path.join(folder, "list.json")
        ending = program.run(["--gtest_list_tests"], variables={"GTEST_OUTPUT": f"json:{report}"})
        manners = Manners(writes_json=os.path.exists(report))
    if ending.exit_code and not is_crash(ending.exit_code):
        # lit's filter would hide a case such as `Not_DISABLED_`, which lit does run. So it is only the second choice.
        ending = program.run(["--gtest_list_tests", "--gtest_filter=-*DISABLED_*"])
        manners = Manners(takes_flags=False)
    if ending.exit_code or ending.stopped:
        raise InputError(f"with --gtest_list_tests it {ending.account}\n{shorten(ending.output)}", program.path)
    return read_listing(ending.output, program.env.get("GTEST_ALSO_RUN_DISABLED_TESTS", "0") != "0"), manners


def lit_name_of(case: str) -> str:
    """Return what follows the binary's name in lit's name for a case."""
    return case.replace(".", "/", 1)
