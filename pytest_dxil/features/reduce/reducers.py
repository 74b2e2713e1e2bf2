"""Drives the field's own reducers, `llvm-reduce`, `mlir-reduce` and C-Vise, with a predicate in this process."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import secrets
import shlex
import socketserver
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.command import Command
from pytest_dxil.errors import InputError, os_error_as
from pytest_dxil.process.program import interrupt_programs, run_program
from pytest_dxil.reduce.search import Search
from pytest_dxil.system.programs import find_program

# A reducer starts a program for each smaller input. This one imports little, and asks us over the loopback.
_ASKING = """\
import socket, sys
with socket.socket() as parent, open(sys.argv[1], "rb") as candidate:
    parent.connect({address!r})
    parent.sendall({secret!r} + candidate.read())
    parent.shutdown(socket.SHUT_WR)
    sys.exit((parent.recv(1) == b"y") == {yes_is_failure})
"""
_REMEMBERED_ANSWERS = 256
BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_NAMES = {".ll": "llvm-reduce", ".mir": "llvm-reduce", ".mlir": "mlir-reduce"}
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".i", ".ii", ".cl", ".cu", ".m", ".mm")


class Reducer(NamedTuple):
    path: str
    suffix: str
    """Of the input. It tells the language, and so which reducer this is."""
    options: Sequence[str] = ()

    def command(self, asking: list[str], name: str, jobs: int) -> list[str]:
        """Return the words that leave the result in the file `name`."""
        program, *arguments = asking
        if self.suffix == ".mlir":
            tree = f"-reduction-tree=traversal-mode=0 test={{{program}}} test-arg={{{'},{'.join(arguments)}}}"
            return [self.path, tree, name, "-o", name]
        if self.suffix not in (".ll", ".mir"):
            return [self.path, f"--n={jobs}", "--skip-key-off", "-c", shlex.join([*asking, name]), name]
        # Its threads hand each other bitcode, which cannot hold Machine IR.
        threads = 1 if self.suffix == ".mir" else jobs
        test = [f"--test={program}", *(f"--test-arg={word}" for word in arguments)]
        return [self.path, *test, *self.options, f"-j={threads}", "--in-place", name]


def name_for(suffix: str) -> str | None:
    return "cvise" if suffix in _C_SUFFIXES else _NAMES.get(suffix)


def find(name: str, compiler: Command | None) -> str | None:
    """Return a tool's path. Only one of the compiler's own LLVM is sure to read its IR, so that is sought first."""
    places: list[tuple[str, Mapping[str, str]]] = [(name, os.environ)]
    if compiler and compiler.executable:
        beside = {**compiler.env, "PATH": os.path.dirname(os.path.realpath(compiler.executable))}
        version = "".join(re.findall(r"-\d+$", compiler.name))
        places[:0] = [(name, beside), (name + version, compiler.env), (name, compiler.env)]
    found = next(filter(None, (find_program(word, env, os.getcwd()) for word, env in places)), None)
    return found and os.path.abspath(found)


def disassembled(bitcode: bytes, compiler: Command | None) -> bytes:
    if not (path := find("llvm-dis", compiler)):
        raise InputError("the input is bitcode, and there is no llvm-dis beside the compiler or on PATH")
    done = run_program([path], stdin=bitcode)
    if done.exit_code:
        raise InputError(f"llvm-dis cannot read the input: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def run(reducer: Reducer, search: Search, clean: Callable[[str], str], jobs: int) -> str | None:
    """Let `reducer` make the cuts, and return why it gave up, if it did. `clean` tidies each text that it prints."""
    with tempfile.TemporaryDirectory() as folder, _answering(search, clean) as (address, secret):
        file, script = Path(folder, f"input{reducer.suffix}"), Path(folder, "ask.py")
        file.write_bytes(search.best.encode(errors="surrogateescape"))
        script.write_text(_ASKING.format(address=address, secret=secret, yes_is_failure=reducer.suffix == ".mlir"))
        words = reducer.command([sys.executable, "-I", "-S", str(script)], file.name, jobs)
        env = {**os.environ, **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), folder)}
        with os_error_as("cannot be started", reducer.path):
            done = run_program(words, env=env, cwd=folder)
        if done.exit_code:
            said = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()
            return next((line for line in said if "error" in line.lower()), said[-1] if said else "it said nothing")
        search.offer(clean(file.read_bytes().decode(errors="surrogateescape")), may_grow=True)
        return None


@contextlib.contextmanager
def _answering(search: Search, clean: Callable[[str], str]) -> Iterator[tuple[object, bytes]]:
    """Yield the address at which questions are answered, and the secret that opens each."""
    secret, lock, errors = secrets.token_bytes(), threading.Lock(), list[Exception]()

    @functools.lru_cache(_REMEMBERED_ANSWERS)  # Many of a reducer's cuts change nothing.
    def holds(text: str) -> bool:
        answer = search.holds(text)
        with lock:
            search.record(text, answer)
        return answer

    class Question(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            # A reducer ends the trials that it no longer needs.
            with contextlib.suppress(ConnectionError, KeyboardInterrupt):
                if secrets.compare_digest(self.rfile.read(len(secret)), secret):
                    text = clean(self.rfile.read().decode(errors="surrogateescape"))
                    self.wfile.write(b"y" if holds(text) else b"n")

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 128

        def handle_error(self, request: object, client_address: object) -> None:
            errors.append(sys.exc_info()[1])  # type: ignore[arg-type]
            interrupt_programs()

    with Server(("127.0.0.1", 0), Question) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address, secret
        except KeyboardInterrupt:
            if errors:
                raise errors[0] from None
            raise
        finally:
            server.shutdown()
            interrupt_programs()
