"""The feature that the architecture page shows works, with only its folder and its name in the list."""

import re
import subprocess
from pathlib import Path

import pytest
from suites import CONFIG, environment, pytest_command, write

PAGE = Path(__file__).parents[2] / "docs/architecture.md"
LISTED = """
import pytest_dxil.features as features
features.__path__.append({folder!r})
features.FEATURES += ("programs",)
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_feature_is_a_folder_and_a_name(tmp_path, workers):
    files = dict(re.findall(r"<!-- file: (\S+) -->\n```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    extra = write(tmp_path / "extra", {**files, "sitecustomize.py": LISTED.format(folder=str(tmp_path / "extra"))})
    suite = write(tmp_path / "suite", {"lit.cfg.py": CONFIG, "a.test": "RUN: true | cat", "b.test": "RUN: true"})
    command = pytest_command("--lit-programs", workers)
    done = subprocess.run(command, cwd=suite, env=environment(PYTHONPATH=str(extra)), capture_output=True, text=True)
    assert re.search(r"= programs =+\n2 true\n1 cat\n", done.stdout), done
