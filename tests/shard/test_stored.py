import json

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.shard import stored
from pytest_dxil.features.shard.partition import Shard
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Verdict

TIMINGS_1 = '{"kind": "pytest-dxil timings", "format": 1,\n"seconds": {"a.ll": 0.25, "test_b.py::test_c": 3}}\n'
RESULTS_1 = r"""{"kind": "pytest-dxil results", "format": 1, "shard": "1/2", "exit_code": 1,
"collected": ["a.ll", "b.ll", "c\udcff.ll"],
"tests": [{"name": "c\udcff.ll", "verdict": "PASS", "seconds": 1e-05},
{"name": "a.ll", "verdict": "FAIL", "seconds": 0.5, "attempts": 2, "reason": "no match", "path": "a.ll", "line": 3,
"text": "a.ll:3: no match in {{x}}", "log": "echo b", "coverage": {"format": 1}}]}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a file.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_timings_of_format_1_are_read(path, encoding):
    path.write_text(TIMINGS_1, encoding=encoding, newline="\r\n")
    assert stored.read_timings(str(path)) == {"a.ll": 0.25, "test_b.py::test_c": 3}


def test_results_of_format_1_are_read_and_written(path):
    path.write_text(RESULTS_1)
    results = stored.read_results(str(path))
    failure = Result(
        "a.ll",
        Verdict.FAIL,
        0.5,
        2,
        "no match",
        "a.ll",
        3,
        "a.ll:3: no match in {{x}}",
        "echo b",
        notes={"coverage": {"format": 1}},
    )
    assert (results.shard, results.exit_code, results.tests[1]) == (Shard(1, 2), 1, failure)
    stored.write_results(str(path), results)
    assert json.loads(path.read_text()) == json.loads(RESULTS_1)


def test_results_that_are_cut_anywhere_say_so(path):
    for length in range(len(RESULTS_1)):
        path.write_text(RESULTS_1[:length])
        with pytest.raises(InputError, match=r"a file\.json:\d+: the results file is cut short"):
            stored.read_results(str(path))


BAD_TIMINGS = {
    "newer": (TIMINGS_1.replace('"format": 1', '"format": 2'), "format 2, newer than the 1 .* upgrade"),
    "no-format": (TIMINGS_1.replace('"format": 1', '"format": "x"'), "damaged: its format is 'x'"),
    "negative": (TIMINGS_1.replace("0.25", "-1"), "damaged: 'a.ll' has the time -1"),
    "not-a-number": (TIMINGS_1.replace("0.25", "NaN"), "has the time nan"),
    "endless": (TIMINGS_1.replace("0.25", "1e999"), "has the time inf"),
    "text": (TIMINGS_1.replace("0.25", '"1"'), "has the time '1'"),
    "no-table": (TIMINGS_1.replace("seconds", "other"), 'no table "seconds"'),
    "merge-conflict": (TIMINGS_1.replace("\n", "\n<<<<<<< HEAD\n", 1), ":2: the timings file is damaged"),
    "lit's": ("1.0e-01 a.ll\n", "damaged"),
    "a-word": ("garbage", "damaged"),
    "results": (RESULTS_1, "not a timings file"),
    "a-list": ("[]", "not a timings file"),
    "nested": ("[" * 200_000, "damaged"),
    "binary": ("{\udcff\udcfe}", "damaged"),
}


@pytest.mark.parametrize(("text", "cause"), BAD_TIMINGS.values(), ids=BAD_TIMINGS)
def test_bad_timings_name_the_cause(path, text, cause):
    path.write_text(text, errors="surrogateescape")
    with pytest.raises(InputError, match=cause) as raised:
        stored.read_timings(str(path))
    assert raised.value.path == str(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"1/2"', '"3/2"'), ('"FAIL"', '"GOOD"'), ('"line": 3', '"line": "3"'), ('"b.ll"', "7"), ('"tests"', '"other"')],
)
def test_results_of_the_wrong_shape_are_damaged(path, old, new):
    path.write_text(RESULTS_1.replace(old, new))
    with pytest.raises(InputError, match=r"a file\.json: the results file is damaged"):
        stored.read_results(str(path))


def test_a_file_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(stored, "MAX_FILE_BYTES", 1 << 20)
    path.write_bytes(b" " * (2 << 20))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        stored.read_timings(str(path))
