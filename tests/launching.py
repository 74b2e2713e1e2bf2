"""Runs one command through a launcher, or the way lit would, and returns all that it did."""

import contextlib
import itertools
import os
import signal
import subprocess
import tempfile
import time
from typing import NamedTuple

import psutil

from pytest_dxil.command import Command
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.transcript import Route


class Result(NamedTuple):
    exit_code: int
    stdout: bytes
    stderr: bytes


class Bench:
    def __init__(self, folder, monkeypatch, *, forks=True):
        monkeypatch.setenv("PYTEST_DXIL_NO_FORK", "0" if forks else "1")
        self.folder = folder
        self.launcher = Launcher(warm=True)
        self.route = None
        self._tests = itertools.count()

    def command(self, *argv, env=(), cwd=None, **fields):
        env = {"PATH": os.defpath, "LIT_CURRENT_TESTCASE": f"suite :: {next(self._tests)}", **dict(env)}
        fields.setdefault("executable", str(argv[0]))
        return Command(argv=tuple(map(str, argv)), env=env, cwd=str(cwd or self.folder), **fields)

    def run(self, command, stdin=b"", umask=-1, **stream_options):
        with _streams(stdin, **stream_options) as (descriptors, outputs):
            process, self.route = self.launcher.start(command, descriptors, umask=umask)
            return Result(process.wait(60), *outputs())

    def run_as_lit(self, command, stdin=b"", umask=-1, **stream_options):
        with _streams(stdin, **stream_options) as (descriptors, outputs):
            exit_code = subprocess.call(
                command.argv,
                executable=command.executable,
                cwd=command.cwd,
                env=command.env,
                umask=umask,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # As lit's workers do.
                **dict(zip(("stdin", "stdout", "stderr"), descriptors, strict=True)),
            )
            return Result(exit_code, *outputs())

    def use_often(self, *argv, **fields):
        """Run it until it is warm and has learned its late imports, if it ever will. Return whether it is."""
        for _ in range(5):
            self.run(self.command(*argv, **fields))
        return self.route is Route.WARM

    def why(self, program):
        """The last reason for which it was spawned."""
        return list(self.launcher.notes.reasons[str(program)])[-1]

    def compare(self, command, **options):
        """Return the command's result, which must be the same as under lit."""
        result = self.run(command, **options)
        assert result == self.run_as_lit(command, **options)
        return result


def survivors(processes):
    """Wait for the processes to end. Kill and return those that do not."""
    deadline = time.monotonic() + 20
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    for process in alive:
        process.kill()
    return alive


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextlib.contextmanager
def _streams(stdin, pipes=False, stderr_starts_with=b""):
    """With pipes, each stream must fit their buffer."""
    with contextlib.ExitStack() as stack:
        if pipes:
            ends = [
                [stack.enter_context(open(fd, mode, 0)) for fd, mode in zip(os.pipe(), ("rb", "wb"), strict=True)]
                for _ in range(3)
            ]
            ends[0][1].write(stdin)
            ends[0][1].close()
            files, readers = [ends[0][0], ends[1][1], ends[2][1]], [ends[1][0], ends[2][0]]
        else:
            files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
            os.pwrite(files[0].fileno(), stdin, 0)
            files[2].write(stderr_starts_with)
            readers = files[1:]

        def outputs():
            for file in files[1:]:
                file.close() if pipes else file.seek(0)
            return [reader.read() for reader in readers]

        yield tuple(file.fileno() for file in files), outputs
