from types import SimpleNamespace

import pytest
from tiny_dxc import write_tree

from pytest_dxil.cli.db import main


@pytest.fixture(autouse=True)
def _no_checkout_of_the_developer(monkeypatch):
    monkeypatch.delenv("HLSL_SRC_DIR", raising=False)


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """A small checkout that tests only read."""
    return write_tree(tmp_path_factory.mktemp("a checkout é"))


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run `dxil-db` in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run
