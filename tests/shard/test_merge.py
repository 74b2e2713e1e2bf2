import dataclasses
from xml.etree import ElementTree

import pytest

from pytest_dxil.cli.merge import main
from pytest_dxil.features.shard import stored
from pytest_dxil.features.shard.partition import Shard
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Verdict


def passed(name):
    return Result(name, Verdict.PASS, 1.5)


def shard(text, tests, collected="abc", exit_code=0):
    tests = [passed(test) if isinstance(test, str) else test for test in tests]
    return stored.ShardResults(Shard.parse(text), exit_code, list(collected), tests)


@pytest.fixture
def merge(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(shards, *args):
        for index, results in enumerate(shards):
            stored.write_results(f"results [1]/job {index}/shard.json", results)
        code = main(["results [1]", *args])
        return code, "".join(capfd.readouterr())

    return run


def test_a_whole_run_passes_and_renews_the_timings(merge):
    stored.write_timings("times.json", {"gone": 1, "a": 9}, [])
    code, output = merge([shard("2/3", "b"), shard("1/3", "ac"), shard("3/3", "")], "--lit-timings=times.json")
    assert (
        output == "shard 1/3: 2 passed in 3.00s\nshard 2/3: 1 passed in 1.50s\nshard 3/3: no tests in 0.00s\n3 passed\n"
    )
    assert code == 0
    assert stored.read_timings("times.json") == dict.fromkeys("abc", 1.5)


FAULTS = {
    "a-shard-is-missing": ([shard("1/2", "ac")], "1 shard missing:\n  2/2\nerror: 1 test missing:\n  b\n"),
    "an-empty-shard-is-missing": ([shard("1/2", "a", "a")], "1 shard missing:\n  2/2\n"),
    "most-shards-are-missing": ([shard("1/999999999", "abc")], "  21/999999999\n  and 999999978 more"),
    "a-shard-stopped-early": ([shard("1/2", "a"), shard("2/2", "b")], "1 test missing:\n  c\n"),
    "a-test-ran-twice": ([shard("1/2", "ac"), shard("2/2", "bc")], "1 test ran twice:\n  c (in 1/2 and 2/2)\n"),
    "other-timings": ([shard("1/2", "ac"), shard("2/2", "a")], "give them the same timings file"),
    "other-checkout": ([shard("1/2", "ac"), shard("2/2", "c", "bcd")], "did not collect the same tests"),
    "a-shard-twice": ([shard("1/1", "abc"), shard("1/1", "abc")], "shard 1/1 is given more than once"),
    "other-counts": ([shard("1/2", "ac"), shard("2/3", "b")], "of different runs: 1/2, 2/3"),
    "interrupted": ([shard("1/1", "abc", exit_code=2)], "shard 1/1 was interrupted"),
    "failed-outside-its-tests": ([shard("1/1", "abc", exit_code=1)], "shard 1/1 exited with 1"),
    "nothing-collected": ([shard("1/1", "", "", exit_code=5)], "no test ran"),
}


@pytest.mark.parametrize(("shards", "message"), FAULTS.values(), ids=FAULTS)
def test_a_run_that_is_not_whole_fails(merge, shards, message):
    stored.write_timings("times.json", {"elsewhere": 1}, [])
    code, output = merge(shards, "--junitxml=all.xml", "--lit-timings=times.json")
    assert code == 1
    assert message in output
    assert ElementTree.parse("all.xml").find(".//error") is not None
    assert "elsewhere" in stored.read_timings("times.json")


def test_a_failure_is_reported_in_valid_xml_whatever_it_holds(merge):
    nasty = "\x00\x1b]]><&\udcff\uffff"
    failure = Result(f"x/b{nasty}", Verdict.FAIL, 1, 1, f"no match{nasty}", "x/b", 7, f"short{nasty}", f"log{nasty}")
    shards = [shard("1/1", [failure, Result("t.py::C::f[a/b]", Verdict.XFAIL, reason=nasty)], [], exit_code=1)]
    code, output = merge(shards, "--junitxml=new folder/all.xml")
    assert (code, output.splitlines()[-1]) == (1, "1 failed, 1 xfailed")
    expected, failed = ElementTree.parse("new folder/all.xml").iter("testcase")
    spelt = r"\x00\x1b]]><&\udcff\uffff"
    assert (expected.get("classname"), expected.get("name"), expected[0].get("message")) == ("t.C", "f[a/b]", spelt)
    assert (failed[0].get("message"), failed[0].text) == (f"x/b:7: no match{spelt}", f"short{spelt}\n\nlog{spelt}")


def test_a_run_of_skips_alone_warns(merge):
    skips = [Result(name, Verdict.UNSUPPORTED, reason="requires gpu") for name in "abc"]
    code, output = merge([shard("1/2", skips[:2]), shard("2/2", skips[2:])])
    assert code == 0
    assert "3  requires gpu" in output
    assert "warning: every test was skipped" in output


def test_coverage_is_joined(merge, tmp_path):
    def covering(name, opcode):
        note = {"format": 1, "test": name, "calls": [[opcode, "unary", "f32"]], "passes": [], "messages": []}
        return dataclasses.replace(passed(name), notes={"coverage": note})

    shards = [shard("1/2", [covering("a", 12), "c"]), shard("2/2", [covering("b", 13)])]
    code, output = merge(shards, "-v", "--dxil-coverage-html=coverage.html")
    assert code == 0
    assert "operations reached: Cos, Sin\n" in output
    assert "Cos" in (tmp_path / "coverage.html").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent.json"], "absent.json: cannot read the results file: No such file"),
        (["cut.json"], "cut.json:1: the results file is cut short"),
        (["empty"], "empty: there is no *.json in this folder"),
        (["--junitxml=cut.json/all.xml"], "cut.json/all.xml: cannot write it"),
        (["--dxil-coverage-html=page.html"], "run the shards with --dxil-coverage"),
    ],
)
def test_bad_input_names_its_cause(merge, tmp_path, args, message):
    (tmp_path / "cut.json").write_text('{"kind": "pytest-d')
    (tmp_path / "empty").mkdir()
    code, output = merge([shard("1/1", "abc")], *args)
    assert code == 2
    assert message in output
