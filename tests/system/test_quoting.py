"""Pastes commands into the real shells: PowerShell where its Linux build is, and cmd.exe on Windows."""

import json
import os
import subprocess
import sys

import pytest
from references import powershell
from suites import write

from pytest_dxil.system.quoting import split_words, to_paste, to_paste_on_windows

WORDS = [
    r"tests\a.hlsl",
    r"C:\Program Files\dxc\dxcompiler.dll",
    r"--dxc-library=C:\Program Files (x86)\dxcompiler.dll",
    r"a.hlsl::extract[gvn]",
    "-cpytest.ini",
    r"-cC:\a b\pytest.ini",
    "-olit_features=a b",
    "--lit-param=a=1,b;c",
    "--gtest_filter=Suite/Typed.Case/0:*Other?",
    "-DSIZE=1.5",
    "-DNAME=$HOME",
    "-DNAME=%PATH%",
    "it's",
    'say "a"',
    "a&b|c<d>e^f",
    "(a){b}@c#d",
    "@file",
    "#a",
    "$HOME",
    "%PATH%",
    r".\$HOME %PATH%",
    "a$(b)${c}$$d$",
    "-Da.b=$c",
    r"a$\ b",
    "é",
    "1.50",
    "0x10",
    "",
]
ONLY_IN_POWERSHELL = ["a`n", "#$(exit)"]
SHOW = "import json, sys; print(json.dumps(sys.argv[1:]))"


@pytest.fixture
def show(tmp_path):
    (tmp_path / "show it.py").write_text(SHOW)
    return str(tmp_path / "show it.py")


@pytest.mark.skipif(sys.platform == "win32", reason="Wine has no PowerShell")
def test_powershell_passes_on_the_words(show, tmp_path):
    write(tmp_path, {"a b/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n'})
    line = to_paste_on_windows(["a b/python", show, *WORDS, *ONLY_IN_POWERSHELL])
    env = {**os.environ, "HOME": str(tmp_path), "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    command = [powershell(), "-NoProfile", "-NonInteractive", "-Command", line]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert json.loads(done.stdout or "null") == WORDS + ONLY_IN_POWERSHELL, (line, done.stderr)


@pytest.mark.windows
def test_the_systems_shell_passes_on_the_words(show):
    line = to_paste([sys.executable, show, *WORDS])
    done = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert json.loads(done.stdout or "null") == WORDS, (line, done.stderr)


@pytest.mark.windows
def test_a_path_in_a_command_keeps_its_separators():
    bare, spaced = os.path.abspath("bin/dxc"), os.path.abspath("a b/dxc")
    assert split_words(f"{bare} '{spaced}' \"{spaced}\" -D#") == [bare, spaced, spaced, "-D#"]
