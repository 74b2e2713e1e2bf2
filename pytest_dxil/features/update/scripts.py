"""Obeys a header that names the script which wrote a test's checks, such as LLVM's `update_llc_test_checks.py`."""

from __future__ import annotations

import functools
import glob
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_dxil import user_files
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Test
from pytest_dxil.features.update.draft import decode
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.program import run_program
from pytest_dxil.run.copies import Copies
from pytest_dxil.system.exit_codes import ending_of
from pytest_dxil.transcript import Step

_OPENING = re.compile(r"(?:[ \t]*(?:(?:[;#!%*]|/[/*]|--).*)?(?:\n|\Z)){1,10}")
_HEADER = re.compile(
    r"generated\b[^\n:]*?\b(?:by|with|using|via):?\s+(?:\w+\s+){0,3}?[`'\"]?([\w./\\-]+\.(?:py|sh|pl|rb|js|ps1))\b",
    re.IGNORECASE,
)
_ANY_GENERATOR = re.compile(r"generated (?:by|with|using|via):? [`'\"]?([\w./-]*\w)", re.IGNORECASE)
_FORBIDS_EDITS = re.compile(r"\b(?:not|never|don't) (?:\w+ ){0,2}?(?:edit|modif|change)", re.IGNORECASE)
_BOM = b"\xef\xbb\xbf"
_SCRIPT_FOLDERS = ("", "utils", "scripts", "tools", "llvm", "llvm/utils")
_FOLDERS_ABOVE_SUITE = 2
"""From `clang/test` to the checkout that has `llvm/utils`."""


class Header(NamedTuple):
    script: str
    forbids_edits: bool

    @property
    def name(self) -> str:
        return os.path.basename(self.script)

    @property
    def refusal(self) -> str:
        advice = "run that, or say in config.update_scripts how to call it"
        return f"its header says that {self.script} writes it, so it is left alone: {advice}"


def header_of(text: bytes) -> Header | None:
    """Read the first line, and the comments that follow it."""
    first, _, rest = decode(text[:4096].removeprefix(_BOM)).partition("\n")
    comments = _OPENING.match(rest)
    lines = [first, *(comments[0].split("\n") if comments else ())]
    opening = "\n".join(line for line in lines if not re.search(r"\b(?:RUN|CHECK[\w-]*):", line))
    forbids_edits = bool(_FORBIDS_EDITS.search(opening))
    found = _HEADER.search(opening) or (_ANY_GENERATOR.search(opening) if forbids_edits else None)
    return Header(found[1].replace("\\", "/"), forbids_edits) if found else None


def command_for(header: Header, test: Test) -> list[str] | None:
    """Return the command that updates `%s`, or None if neither the config nor the tree has the script.

    Only `update*.py` is taken to update the file that it is given. Another script might write anywhere.
    """
    configured = getattr(test.config, "update_scripts", {})
    if not isinstance(configured, dict):
        raise InputError("config.update_scripts must be a dict, from the name of a script to its command")
    if command := configured.get(header.script) or configured.get(header.name):
        words = shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else list(map(str, command))
        return words if any("%s" in word for word in words) else [*words, "%s"]
    script = _find(header.script, Path(test.path).parent, Path(test.roots[0]))
    if script and not re.fullmatch(r"update[\w-]*\.py", script.name):
        raise InputError(header.refusal)
    return [sys.executable, str(script), "%s"] if script else None


def _find(script: str, folder: Path, suite: Path) -> Path | None:
    """Look in the usual folders around the test, and then in the whole checkout, or the suite if it is in none."""
    top = suite
    inside = [each for each in (folder, *folder.parents) if each.is_relative_to(suite)]
    for around in (*inside, *suite.parents[:_FOLDERS_ABOVE_SUITE]):
        if found := next(filter(Path.is_file, (around / each / script for each in _SCRIPT_FOLDERS)), None):
            return found
        if (around / ".git").exists():
            top = around
            break
    return _search(top, os.path.basename(script))


@functools.cache
def _search(top: Path, name: str) -> Path | None:
    for folder, inner, files in os.walk(top):
        inner[:] = sorted(each for each in inner if not each.startswith(".") and each != "Output")
        if name in files:
            return Path(folder, name)
    return None


def run_script(
    command: Sequence[str], name: str, test: Test, text: bytes, steps: Sequence[Step], scratch: str
) -> bytes:
    """Return the test as the script leaves a copy of it. It finds the tools that the test's `steps` ran."""
    env = getattr(test.config, "environment", os.environ)
    # A tool may be the argument of a wrapper, as under Binaryen's `foreach`.
    words = [*(word for step in steps for word in step.argv[:1]), *(word for step in steps for word in step.argv[1:])]
    tools = [os.path.dirname(word) for word in words if os.path.isabs(word) and shutil.which(word)]
    search_path = os.pathsep.join([*dict.fromkeys(tools), env.get("PATH", os.defpath)])
    env = {**env, "PATH": search_path, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"}
    with Copies({test.path: text.removeprefix(_BOM)}, scratch) as copies:
        copy = copies.of(test.path)
        for path in _inputs(test, steps):  # The script works out `%S` from the path of the copy.
            copies.of(path)
        spelt = glob.escape(copy) if name.endswith("_checks.py") else copy  # LLVM's and Binaryen's take globs.
        try:
            argv = [word.replace("%s", spelt) for word in command]
            outcome = run_program(argv, env=env, cwd=steps[0].cwd, seconds=test.timeout or None)
        except (TimeoutError, LimitExceeded) as error:
            raise InputError(f"{name} was stopped: {str(error) or 'it ran out of time'}") from None
        new = copies.restored(Path(copy).read_bytes())
        said = decode(copies.restored(outcome.stderr)).strip().rpartition("\n")[2]
    if outcome.exit_code:
        raise InputError(f"{name} {ending_of(outcome.exit_code)}" + (f": {said[:200]}" if said else ""))
    return user_files.saved_like(text, new)


def _inputs(test: Test, steps: Sequence[Step]) -> list[str]:
    joined = {os.path.normpath(word[2:]) for step in steps for word in step.argv if word.startswith("-I")}
    named = map(Path, joined.union(*map(Step.named_files, steps)))
    inside = (path for path in named if path.is_relative_to(test.roots[0]) and os.path.exists(path))
    return [str(path) for path in inside if not Path(test.path).is_relative_to(path)]
