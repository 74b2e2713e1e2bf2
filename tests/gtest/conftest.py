import subprocess
from pathlib import Path

import pytest
from references import program


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    path = tmp_path_factory.mktemp("gtest") / "CasesTests"
    source = Path(__file__).with_name("cases.cpp")
    subprocess.run([program("g++"), "-std=c++17", source, "-o", path, "-lgtest", "-pthread"], check=True)
    return path
