"""A project keeps the lit and the filecheck that it pins."""

import importlib.metadata
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from suites import CONFIG, environment, write

FRONT_ENDS = {
    "dxil-lit": "from pytest_dxil.cli.lit import main; sys.argv[1:] = ['-j2', 'suite']; main()",
    "pytest": "import pytest; sys.exit(pytest.main(['-p', 'pytest_dxil.plugin', 'suite']))",
}


def test_neither_is_a_requirement():
    required = map(Requirement, importlib.metadata.requires("pytest-dxil"))
    assert {"lit", "filecheck"}.isdisjoint(each.name for each in required if not each.marker)


@pytest.mark.windows
@pytest.mark.parametrize("before", ["", "import lit;"], ids=["installed", "imported"])
@pytest.mark.parametrize("start", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_configs_get_our_lit_and_commands_get_the_projects(tmp_path, start, before):
    config = f"""{CONFIG}assert lit.__versioninfo__[0] == 23
config.environment["PYTHONPATH"] = {str(tmp_path / "pinned")!r}
config.substitutions.append(("%python", '"' + sys.executable + '"'))
"""
    files = {
        "pinned/lit/__init__.py": "__version__ = '18.1.8'",
        "suite/lit.cfg.py": config,
        "suite/a.test": 'RUN: %python -c "import lit; print(lit.__version__)" | FileCheck %s\nCHECK: 18.1.8',
        "suite/b.test": "RUN: cat %s | diff %s -",
    }
    command = [sys.executable, "-c", f"import sys; {before} {start}"]
    env = environment(PYTHONPATH=str(tmp_path / "pinned"))
    done = subprocess.run(command, cwd=write(tmp_path, files), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Passed: 2" in done.stdout or "2 passed" in done.stdout
