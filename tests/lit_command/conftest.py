import pytest
from ci_suites import forget_outer_ci


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch):
    forget_outer_ci(monkeypatch)
