"""Executables for the tools that exist only in process, so that a script that goes to bash can use them."""

from __future__ import annotations

import json
import os
import shlex
import signal
import sys
from types import SimpleNamespace
from typing import Any

from pytest_dxil.command import Command, Outcome, failure
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.run.tools import not_, unbuilt
from pytest_dxil.run.tools.builtin import DXC_NAMES, BuiltinTools
from pytest_dxil.run.tools.identity import Declined

_READS_INPUT = ("FileCheck", "count")
_BOOT = "import json, sys; s = json.loads(sys.argv[1]); sys.path[:] = s['path']; import {0}; {0}.serve(s, sys.argv[2:])"
_SKIP = "skip: "
_KEEP_LOCALE = "PYTHONCOERCECLOCALE"
"""Without it Python would set LC_CTYPE for the command that `not` starts."""


def write_stand_ins(folder: str, config: Any, dxc_library: str | None) -> None:
    """`folder` is to go last on `PATH`."""
    settings = {
        "folder": folder,
        "path": [os.path.abspath(entry) for entry in sys.path] + [os.path.abspath(f"{__file__}/../../../..")],
        "dxc_library": dxc_library,
        "config": {
            "environment": {"PATH": config.environment.get("PATH", "")},
            "substitutions": [(pattern, str(value)) for pattern, value in config.substitutions if "dx" in pattern],
            "filecheck_dialect": getattr(config, "filecheck_dialect", None),
            "unbuilt_tools_dir": unbuilt.unbuilt_tools_of(config),
        },
    }
    start = shlex.join([sys.executable, "-S", "-c", _BOOT.format(__name__), json.dumps(settings)])
    absent = unbuilt.OF_THE_BUILD if unbuilt.unbuilt_tools_of(config) else ()
    for name in (*DXC_NAMES, *_READS_INPUT, "split-file", "not", *absent):
        with open(os.path.join(folder, name), "w", encoding="utf-8") as script:
            script.write(f'#!/bin/sh\n{_KEEP_LOCALE}=0 exec {start} {name} "$@"\n')
        os.chmod(script.name, 0o700)


def take_fault(folder: str) -> Exception | None:
    """Return, once, why a stand-in could not serve its command. No exit code is out of the reach of `not` and `||`."""
    try:
        fault = os.readlink(path := os.path.join(folder, "fault"))
    except OSError:
        return None
    os.remove(path)
    return unbuilt.NeedsProgram(fault.removeprefix(_SKIP)) if fault.startswith(_SKIP) else InputError(fault)


def serve(settings: dict[str, Any], argv: list[str]) -> None:
    del os.environ[_KEEP_LOCALE]
    if argv[0] == "not":
        outcome = not_.run_as_program(Command(argv=tuple(argv), env=os.environ, cwd=os.getcwd()))
    else:
        outcome = _run_tool(settings, argv)
    sys.stderr.buffer.write(outcome.stderr)
    sys.stderr.flush()
    sys.stdout.buffer.write(outcome.stdout)
    sys.stdout.flush()
    if outcome.exit_code < 0:
        signal.raise_signal(-outcome.exit_code)
    sys.exit(outcome.exit_code)


def _run_tool(settings: dict[str, Any], argv: list[str]) -> Outcome:
    env = {**os.environ, **settings["config"]["environment"]}
    command = Command(argv=tuple(argv), env=env, cwd=os.getcwd(), config=SimpleNamespace(**settings["config"]))
    tools = BuiltinTools(settings["dxc_library"], None, tuple)
    try:
        tool = tools.find(command)
        if outcome := tool and tool(command, sys.stdin.buffer.read() if _reads_input(argv) else b""):
            return outcome
        raise Declined("this use needs the real executable")
    except (Declined, InputError, LimitExceeded, TimeoutError, unbuilt.NeedsProgram) as error:
        fault = f"{_SKIP}{error}" if isinstance(error, unbuilt.NeedsProgram) else f"{argv[0]}: {error}"
        path = os.path.join(settings["folder"], "fault")
        if not os.path.lexists(path):
            os.symlink(fault[:1000], path)  # A link appears whole, however many stages fail at once.
        return failure(127, fault)
    finally:
        tools.close()


def _reads_input(argv: list[str]) -> bool:
    if argv[0] == "dxopt":
        return not any(os.path.isfile(arg) for arg in argv[1:])
    return argv[0] in _READS_INPUT or "-" in argv
