"""Runs FileCheck as a command would: on the process's streams, folder and environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TextIO

from pytest_dxil.filecheck import driver
from pytest_dxil.limits import LimitExceeded


def run_on_process_streams(argv: Sequence[str], program: str = "FileCheck") -> int:
    color = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    try:
        check = driver.run(argv, _read_stdin, env=os.environ, program=program, color=color)
    except LimitExceeded as error:
        _write(sys.stderr, os.fsencode(f"{program}: error: {error}\n"))
        return 2
    _write(sys.stdout, check.stdout)
    _write(sys.stderr, check.stderr)
    return check.exit_code


def _read_stdin() -> bytes:
    if hasattr(sys.stdin, "buffer"):
        return sys.stdin.buffer.read()
    return sys.stdin.read().encode(errors="surrogateescape") if sys.stdin else b""


def _write(stream: TextIO, text: bytes) -> None:
    """A caller may have replaced the stream by one that takes only text."""
    if not text:
        return
    stream.flush()
    if hasattr(stream, "buffer"):
        stream.buffer.write(text)
    else:
        stream.write(text.decode(errors="replace"))
    stream.flush()
