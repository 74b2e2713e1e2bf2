"""Executables for the tools that exist only in process, so that a script that goes to bash can use them."""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
from types import SimpleNamespace
from typing import Any

from pytest_dxil.command import Command
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.tools.builtin import DXC_NAMES, BuiltinTools

_READS_INPUT = ("FileCheck", "count")
_BOOT = "import json, sys; s = json.loads(sys.argv[1]); sys.path[:] = s['path']; import {0}; {0}.serve(s, sys.argv[2:])"
# LLVM's `not`: success only for an ordinary failure, or with `--crash` only for a signal.
_NOT = """#!/bin/sh
crash=0
if [ "$1" = --crash ]; then crash=1; shift; fi
[ $# -gt 0 ] && command -v "$1" >/dev/null || { echo "error: unable to find \\`$1' in PATH" >&2; exit 1; }
"$@"
code=$?
if [ $code -ge 126 ] && [ $code -le 192 ]; then exit $((1 - crash)); fi
exit $((crash || code == 0))
"""


def write_stand_ins(parent: str, config: Any, dxc_library: str | None) -> str:
    """Return a new folder in `parent`, to go last on `PATH`."""
    settings = {
        "path": [os.path.abspath(entry) for entry in sys.path] + [os.path.abspath(f"{__file__}/../../..")],
        "dxc_library": dxc_library,
        "config": {
            "environment": {"PATH": config.environment.get("PATH", "")},
            "substitutions": [(pattern, str(value)) for pattern, value in config.substitutions if "dx" in pattern],
            "filecheck_dialect": getattr(config, "filecheck_dialect", None),
        },
    }
    folder = tempfile.mkdtemp(prefix="tools-", dir=parent)
    start = shlex.join([sys.executable, "-S", "-c", _BOOT.format(__name__), json.dumps(settings)])
    scripts = {name: f'#!/bin/sh\nexec {start} {name} "$@"\n' for name in (*DXC_NAMES, *_READS_INPUT, "split-file")}
    for name, text in {**scripts, "not": _NOT}.items():
        with open(os.path.join(folder, name), "w", encoding="utf-8") as script:
            script.write(text)
        os.chmod(script.name, 0o700)
    return folder


def serve(settings: dict[str, Any], argv: list[str]) -> None:
    command = Command(
        argv=tuple(argv),
        env={**os.environ, **settings["config"]["environment"]},
        cwd=os.getcwd(),
        config=SimpleNamespace(**settings["config"]),
    )
    tools = BuiltinTools(settings["dxc_library"], None, tuple)
    try:
        tool = tools.find(command)
        outcome = tool and tool(command, sys.stdin.buffer.read() if _reads_input(argv) else b"")
        if outcome is None:
            raise InputError("this use needs the real executable")
    except (InputError, LimitExceeded, TimeoutError) as error:
        print(f"{argv[0]}: {error}", file=sys.stderr)
        sys.exit(127)  # `not` does not take this code for an ordinary failure.
    finally:
        tools.close()
    sys.stderr.buffer.write(outcome.stderr)
    sys.stderr.flush()
    sys.stdout.buffer.write(outcome.stdout)
    sys.exit(outcome.exit_code if outcome.exit_code >= 0 else 128 - outcome.exit_code)


def _reads_input(argv: list[str]) -> bool:
    if argv[0] == "dxopt":
        return not any(os.path.isfile(arg) for arg in argv[1:])
    return argv[0] in _READS_INPUT or "-" in argv
