"""A call at the edge of a block of Python's frames costs a page fault, so these tests count those."""

import re

from suites import CONFIG, run_pytest, write

CALLS = 1000
FORMAT = f"""
import resource, lit.formats, lit.Test

def leaf():
    a = b = c = d = e = f = g = h = i = j = 0  # So that no step of the recursion passes over the edge.

def faults_at(depth):
    if depth:
        return faults_at(depth - 1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range({CALLS}):
        leaf()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

class Counting(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        return lit.Test.FAIL, f"most faults: {{max(map(faults_at, range(300)))}}"
"""


def test_no_depth_of_calls_in_a_test_pays_for_each_call(tmp_path):
    config = "import os, sys\nsys.path.append(os.path.dirname(__file__))\nimport counting\n"
    config += f"{CONFIG}config.test_format = counting.Counting()\n"
    write(tmp_path, {"lit.cfg.py": config, "counting.py": FORMAT, "a.test": "RUN: true\n"})
    output = run_pytest(tmp_path).output
    assert int(re.search(r"most faults: (\d+)", output)[1]) < CALLS / 2
