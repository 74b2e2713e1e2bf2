import contextlib
import subprocess
from pathlib import Path

import pytest
from references import llvm_tool

from pytest_dxil.cli import dxc_commands
from pytest_dxil.cli import extract as command
from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.dxc.locate import choose
from pytest_dxil.dxc.session import Session


@pytest.fixture(scope="session")
def library_session():
    session = Session(choose(None))
    yield session
    session.close()


@pytest.fixture
def compiler(library_session):
    return InProcess(library_session)


@pytest.fixture
def extract(tmp_path, monkeypatch, capsys, compiler):
    """Runs `dxil-extract` in tmp_path, on a library that is loaded already. Returns the exit code and the output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dxc_commands, "opened", lambda arguments, file: contextlib.nullcontext(compiler))

    def run(*words):
        exit_code = command.main([str(word) for word in words])
        return exit_code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def verdicts(compiler):
    """Gives the exit codes of LLVM's FileCheck on a stored test, as it is and without the flag of one pass."""

    def run(path, pass_name):
        data = Path(path).read_bytes()
        flags = data.decode().partition("%s")[2].partition("|")[0].split()
        without = [flag for flag in flags if flag.partition(",")[0] != f"-{pass_name}"]
        outputs = (compiler.optimize(data, each).encode() for each in (flags, without))
        filecheck = [llvm_tool("FileCheck"), path]
        return tuple(subprocess.run(filecheck, input=output, capture_output=True).returncode for output in outputs)

    return run
