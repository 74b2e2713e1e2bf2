import subprocess

import pytest
from references import program
from served_dxc import PIXEL_SHADER, Shell, demo_library

from pytest_dxil.run.tools.dxc import DxcTools


@pytest.fixture(scope="session")
def demo_tools():
    tools = DxcTools(None)
    yield tools
    tools.close()


@pytest.fixture(scope="session")
def stripped_library(tmp_path_factory):
    """The demo's library without its symbol table, so that its own SPIRV-Tools cannot be found."""
    path = tmp_path_factory.mktemp("stripped") / "libdxcompiler.so"
    subprocess.run([program("strip"), demo_library(), "-o", path], check=True)
    yield path
    path.unlink()


@pytest.fixture
def shell(demo_tools, tmp_path):
    """Serves commands from the demo's library, in a folder that holds `a.hlsl`."""
    shell = Shell(demo_tools, tmp_path)
    shell.write("a.hlsl", PIXEL_SHADER)
    return shell


@pytest.fixture
def shell_with(shell, request):
    """Like `shell`, with a child of its own and the library that the user named."""

    def make(library=None):
        shell.tools = DxcTools(library and str(library))
        request.addfinalizer(shell.tools.close)
        return shell

    return make
