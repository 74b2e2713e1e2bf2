import re

import pytest
from ci_suites import forget_outer_ci


@pytest.fixture
def lint(pytester, monkeypatch):
    """Run `pytest --lit-lint` on the files. The result's `findings` has each as `file:line: rule`."""
    forget_outer_ci(monkeypatch)

    def run(files, *args):
        for name, content in files.items():
            (pytester.path / name).parent.mkdir(parents=True, exist_ok=True)
            (pytester.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = pytester.runpytest_subprocess("--lit-lint", "--tb=short", "-p", "no:randomly", *args, timeout=300)
        section = result.stdout.str().partition(" lit lint =")[2]
        result.findings = re.findall(r"^(.+?:\d+: [a-z-]+): ", section, re.MULTILINE)
        return result

    return run
