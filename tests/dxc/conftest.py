import pytest
from served_dxc import PIXEL_SHADER, Shell

from pytest_dxil.tools.dxc import DxcTools


@pytest.fixture(scope="session")
def demo_tools():
    tools = DxcTools(None)
    yield tools
    tools.close()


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
