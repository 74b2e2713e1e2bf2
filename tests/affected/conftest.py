import re
import subprocess
import sys
from dataclasses import dataclass

import pytest
import suites
from references import program
from suites import CONFIG, environment, write


@dataclass
class Ran:
    passed: set
    failed: set
    output: str
    exit_code: int

    @property
    def tests(self):
        return self.passed | self.failed

    def __repr__(self):
        return self.output


class Project:
    """A suite in `test`, with its tools in `bin`. A test is known by its name without the suffix."""

    def __init__(self, root):
        self.root = root
        path = f"config.environment['PATH'] = {str(root / 'bin')!r} + os.pathsep + config.environment['PATH']\n"
        names = [("%top", str(root)), ("%python", sys.executable)]
        self.config = f"import os\n{CONFIG}{path}config.substitutions += {names!r}\n"
        self.write({"test/lit.cfg.py": self.config, "pytest.ini": "[pytest]\ntestpaths = test", "bin/.keep": ""})

    def write(self, files):
        write(self.root, files)

    def tests(self, **lines):
        self.write({f"test/{name}.test": f"RUN: {line}\n" for name, line in lines.items()})

    def compile(self, *words, compiler="g++"):
        subprocess.run([program(compiler), "-w", *words], cwd=self.root, check=True)

    def start(self, *arguments, **variables):
        command = suites.pytest_command("-rA", "--tb=short", *arguments)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.root, env=environment(**variables), **pipes)

    def finish(self, process):
        output = process.communicate(timeout=600)[0]
        found = (
            set(re.findall(rf"^{word} test/(?:\S+::)?(\S+?)(?:\.test|\.hlsl)?(?: |$)", output, re.M))
            for word in ("PASSED", "FAILED")
        )
        return Ran(*found, output, process.returncode)

    def pytest(self, *arguments, **variables):
        return self.finish(self.start(*arguments, **variables))

    def run(self, *arguments, **variables):
        return self.pytest("--lit-affected", "-v", *arguments, **variables)

    def record(self, *arguments, **variables):
        """Run all tests, which must pass, and see that none runs again."""
        first = self.run(*arguments, **variables)
        assert first.exit_code == 0 and first.passed, first
        second = self.run(*arguments, **variables)
        assert (second.exit_code, second.tests) == (0, set()), second
        return first


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
