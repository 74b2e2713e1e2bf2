from pathlib import Path

import pytest
from suites import write

from pytest_dxil.cli import reduce


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command's `main` in tmp_path. Returns the exit code and the output."""
    monkeypatch.chdir(tmp_path)

    def run(main, *words):
        exit_code = main([str(word) for word in words])
        return exit_code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def reduced(command):
    def run(source, *words, name="a.hlsl"):
        write(".", {name: source.encode()})
        exit_code, output = command(reduce.main, "-o", f"out{Path(name).suffix}", name, *words)
        assert exit_code == 0, output
        return Path(f"out{Path(name).suffix}").read_text(encoding="utf-8")

    return run
