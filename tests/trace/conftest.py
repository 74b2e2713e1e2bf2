import contextlib
from pathlib import Path

import pytest

from pytest_dxil.cli import dxc_commands
from pytest_dxil.cli import trace as trace_command


@pytest.fixture(scope="session")
def library_session():
    with contextlib.closing(dxc_commands.open_session(None)) as session:
        yield session


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, library_session):
    """Runs a command's `main` in tmp_path, on a library that is checked already. Returns the exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dxc_commands, "open_session", lambda library: library_session)

    def run(main, *words):
        exit_code = main([str(word) for word in words])
        return exit_code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def trace(command):
    def run(source, *words, name="a.hlsl"):
        Path(name).write_bytes(source.encode())
        return command(trace_command.main, name, *words)

    return run
