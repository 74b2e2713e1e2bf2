"""Drives `llvm-reduce` with a predicate that runs in this process."""

from __future__ import annotations

import contextlib
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_dxil.command import Command
from pytest_dxil.compilers.dxc_drivers import text_of
from pytest_dxil.errors import InputError
from pytest_dxil.process.spawner import Spawner

# `llvm-reduce` starts a program for each smaller module. This one imports little, and asks us over the loopback.
_ASKING = """\
import socket, sys
with socket.socket() as parent, open(sys.argv[1], "rb") as module:
    parent.connect({address!r})
    parent.sendall({secret!r} + module.read())
    parent.shutdown(socket.SHUT_WR)
    sys.exit(parent.recv(1) != b"y")
"""
_POLL_SECONDS = 0.1


def run(reducer: str, options: Sequence[str], name: str, module: bytes, holds: Callable[[bytes], bool]) -> None:
    """`name` has the suffix that tells the module's language. The last module that `holds` is the result."""
    secret = secrets.token_bytes()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(_POLL_SECONDS)
        Path(folder, name).write_bytes(module)
        Path(folder, "ask.py").write_text(_ASKING.format(address=server.getsockname(), secret=secret))
        test = [f"--test={sys.executable}", *(f"--test-arg={word}" for word in ("-I", "-S", "ask.py"))]
        env = {**os.environ, **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), folder)}
        command = Command(
            argv=(reducer, *test, *options, "-o", "output", name), env=env, cwd=folder, executable=reducer
        )
        nothing, log = (
            stack.enter_context(open(os.devnull, "rb")),
            stack.enter_context(open(Path(folder, "log"), "w+b")),
        )
        spawner = stack.enter_context(contextlib.closing(Spawner()))
        process = spawner.spawn(command, (nothing.fileno(), log.fileno(), log.fileno()))
        while process.poll() is None:
            _answer(server, secret, holds)
        if process.returncode:
            log.seek(0)
            raise InputError("llvm-reduce gave up:\n" + "\n".join(text_of(log.read()).strip().split("\n")[-6:]))


def _answer(server: socket.socket, secret: bytes, holds: Callable[[bytes], bool]) -> None:
    try:
        connection, _ = server.accept()
    except TimeoutError:
        return
    with connection, connection.makefile("rb") as question:
        if secrets.compare_digest(question.read(len(secret)), secret):
            connection.sendall(b"y" if holds(question.read()) else b"n")
