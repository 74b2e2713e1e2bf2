import subprocess

import pytest
from references import llvm_tool

from pytest_dxil.filecheck import driver


@pytest.fixture
def port(tmp_path):
    def run(checks, output, *options, **settings):
        (tmp_path / "checks").write_bytes(checks)
        done = driver.run([*options, "checks"], output, cwd=str(tmp_path), **settings)
        return done.exit_code, done.stderr

    return run


@pytest.fixture
def reference(tmp_path):
    executable = llvm_tool("FileCheck")

    def run(checks, output, *options, env=None):
        (tmp_path / "checks").write_bytes(checks)
        done = subprocess.run(
            ["FileCheck", *options, "checks"],
            executable=executable,
            input=output,
            cwd=tmp_path,
            env=env or {},
            capture_output=True,
            timeout=60,
        )
        return done.returncode, done.stderr

    return run
