import pytest
from served_opt import Opt


@pytest.fixture(scope="session")
def shared_opt():
    opt = Opt()
    yield opt
    opt.tools.close()


@pytest.fixture
def opt(shared_opt, tmp_path):
    shared_opt.folder = tmp_path
    shared_opt.passes = []
    return shared_opt
