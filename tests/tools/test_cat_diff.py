"""lit's own `diff`, on files that are too long for difflib."""

import difflib
import random

import pytest
from suites import CONFIG, lit_verdicts, run_pytest, write

from pytest_dxil.command import Command
from pytest_dxil.run.tools import cat_diff

OLD = [f"line {number}\n" for number in range(3000)]


def diff(folder, new, is_read):
    write(folder, {"old": "".join(OLD), "new": "".join(new)})
    command = Command(argv=("diff", "-u", "old", "new"), env={}, cwd=str(folder), _stdout_is_read=is_read)
    return cat_diff.serve(command, b"")


@pytest.mark.parametrize("places", [[], [0], [2999], [0, 1, 1500, 1504, 2999]], ids=str)
def test_a_diff_for_the_log_does_without_difflibs_search(tmp_path, monkeypatch, places):
    new = [f"other {line}" if number in places else line for number, line in enumerate(OLD)]
    expected = diff(tmp_path, new, is_read=True)
    monkeypatch.delattr(difflib.SequenceMatcher, "find_longest_match")
    assert diff(tmp_path, new, is_read=False) == expected
    assert expected.exit_code == bool(places)


def test_a_test_that_reads_the_hunks_gets_lits_own(tmp_path):
    draw = random.Random(1)
    old, new = ([f"{draw.randrange(200)}\n" for _ in range(2100)] for _ in range(2))
    hunks = list(difflib.unified_diff(old, new))
    files = {"lit.cfg.py": CONFIG, "old": "".join(old), "new": "".join(new), "hunks": "".join(hunks[2:])}
    suite = write(tmp_path, {**files, "a.test": "RUN: not diff -u %S/old %S/new | tail -n +3 | cmp - %S/hunks"})
    assert run_pytest(suite).verdicts == lit_verdicts(suite) == {"a.test": "PASS"}
