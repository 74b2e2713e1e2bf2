"""The verdicts are those of the lit in DXC's `utils/lit`, but for `unsupported-triple`, which that one would run."""

import pytest
from suites import CONFIG, run_pytest, write

OLD_CONFIG = CONFIG + 'config.target_triple = "dxil-ms-dx"\nconfig.available_features.update(["gpu", "c++"])\n'
PASSES, FAILS = "RUN: echo\n", "RUN: not echo\n"
CASES = {
    "requires-all": ("REQUIRES: gpu, c++\n" + PASSES, "PASS"),
    "requires-one-more": ("REQUIRES: gpu, cpu\n" + PASSES, "UNSUPPORTED"),
    "requires-is-no-expression": ("REQUIRES: gpu || cpu\n" + PASSES, "UNSUPPORTED"),
    "requires-is-not-the-triple": ("REQUIRES: dxil\n" + PASSES, "UNSUPPORTED"),
    "unsupported-any": ("UNSUPPORTED: cpu, gpu\n" + FAILS, "UNSUPPORTED"),
    "unsupported-is-no-expression": ("UNSUPPORTED: !cpu\n" + FAILS, "FAIL"),
    "unsupported-prose": ("UNSUPPORTED:No such value 'x', or (\\\n" + FAILS, "FAIL"),
    "unsupported-nothing": ("UNSUPPORTED:\n" + FAILS, "FAIL"),
    "unsupported-triple": ("UNSUPPORTED: ms-dx\n" + FAILS, "UNSUPPORTED"),
    "xfail-all": ("XFAIL:*\n" + FAILS, "XFAIL"),
    "xfail-feature": ("XFAIL: cpu, gpu\n" + FAILS, "XFAIL"),
    "xfail-triple": ("XFAIL: dxil\n" + PASSES, "XPASS"),
    "xfail-prose": ("XFAIL: if it's late\n" + FAILS, "FAIL"),
    "later-keywords-are-prose": ("DEFINE: x y\nREDEFINE: z\nALLOW_RETRIES: many\n" + PASSES, "PASS"),
    "end": (PASSES + "END. of nothing\nXFAIL: *\nEND.\n" + FAILS, "XPASS"),
    "continued": ("RUN: not \\\nRUN: echo\n", "FAIL"),
    "dangling": ("RUN: echo \\\n", "UNRESOLVED"),
    "no-run-line": ("REQUIRES: cpu\n", "UNRESOLVED"),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    files = {f"old/{name}.test": text for name, (text, _) in CASES.items()}
    files |= {"old/lit.cfg": OLD_CONFIG, "new/lit.cfg.py": OLD_CONFIG, "other/lit.cfg": CONFIG}
    files |= {f"{suite}/expression.test": "REQUIRES: !cpu\n" + PASSES for suite in ("new", "other")}
    return run_pytest(write(tmp_path_factory.mktemp("suites"), files)).verdicts


@pytest.mark.parametrize("name", CASES)
def test_verdict(verdicts, name):
    assert verdicts[f"old/{name}.test"] == CASES[name][1]


@pytest.mark.parametrize("suite", ["new", "other"])
def test_other_suites_keep_their_expressions(verdicts, suite):
    assert verdicts[f"{suite}/expression.test"] == "PASS"
