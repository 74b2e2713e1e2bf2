"""Writes small lit suites, and runs them under the real lit and under pytest."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from references import LLVM_BIN, SCRIPTS, llvm_tool, program

CONFIG = """\
import lit.formats
config.name = "suite"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
"""
BASH_CONFIG = CONFIG.replace("ShTest()", "ShTest(True, force_execute_external=True)")


def with_llvm_tools(config=CONFIG):
    llvm_tool("FileCheck")
    return config + f"config.environment['PATH'] += {os.pathsep + str(LLVM_BIN)!r}\n"


def write(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)
    return Path(root)


def lit_verdicts(root, *arguments):
    """Return the real lit's verdict for each test, by its path in its suite."""
    results = Path(root, ".lit-results.json")
    command = [program("lit"), "-j2", "-o", str(results), *(arguments or ["."])]
    done = subprocess.run(command, cwd=root, env=environment(), capture_output=True, timeout=600)
    assert results.exists(), done.stderr.decode()
    return {test["name"].partition(" :: ")[2]: test["code"] for test in json.loads(results.read_text())["tests"]}


@dataclass
class Run:
    exit_code: int
    output: str
    verdicts: dict

    def __repr__(self):
        return f"exit code {self.exit_code}:\n{self.output}"


def environment(**changes):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_XDIST", "GITHUB_"))}
    path = os.pathsep.join([str(SCRIPTS), os.environ["PATH"]])
    return {**inherited, "PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "160", **changes}


def pytest_command(*arguments):
    return [sys.executable, "-m", "pytest", "-p", "pytest_dxil.plugin", "-p", "xdist", *map(str, arguments)]


def run_pytest(root, *arguments, **variables):
    """Run pytest with only our plugin and xdist. The verdicts are lit's codes, by node id."""
    results = Path(root, ".verdicts.json")
    results.unlink(missing_ok=True)
    env = environment(PYTHONPATH=str(Path(__file__).parent), VERDICTS=str(results), **variables)
    command = pytest_command("-p", "verdict_log", *arguments)
    done = subprocess.run(command, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)
    verdicts = json.loads(results.read_text()) if results.exists() else {}
    return Run(done.returncode, done.stdout.decode(errors="replace"), verdicts)
