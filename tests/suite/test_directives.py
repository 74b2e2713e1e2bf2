"""Directives and substitutions, against the real lit."""

import pytest
from suites import CONFIG, lit_verdicts, run_pytest, write

SETTINGS = r"""
from lit.TestingConfig import SubstituteCaptures
config.available_features.update(["linux", "target=x86_64-pc"])
config.substitutions += [
    ("%greet", "echo hello"), ("%outer", "%inner"), ("%inner", "true"), ("%back", r"a\\b"),
    (r"%twice\((\w+)\)", SubstituteCaptures(r"\1\1")), (r"(?<!-)\bshout\b", "echo"), ("%path", "%S"),
]
"""
CASES = {
    "no-run-line": ("nothing", "UNRESOLVED"),
    "run-anywhere-in-a-line": ("; NORUN: false", "FAIL"),
    "continuation": ("RUN: echo a \\\nRUN: | grep a", "PASS"),
    "dangling-continuation": ("RUN: true \\", "UNRESOLVED"),
    "end-stops-reading": ("RUN: true\nEND.\nRUN: false", "PASS"),
    "empty-run-line": ("RUN:\nRUN: true", "PASS"),
    "crlf": (b"RUN: echo a > %t\r\nRUN: grep -x a %t\r\n", "PASS"),
    "bom-and-tabs": (b"\xef\xbb\xbf//\tRUN:\ttrue\t\n", "PASS"),
    "invalid-utf8-elsewhere": (b"RUN: true\n\xff\n", "PASS"),
    "invalid-utf8-in-a-directive": (b"RUN: echo \xff\n", "UNRESOLVED"),
    "utf16": ("RUN: true\n".encode("utf-16"), "UNRESOLVED"),
    "requires-met": ("REQUIRES: linux && !mac, target={{x86.*}}\nRUN: true", "PASS"),
    "requires-unmet": ("REQUIRES: mac\nRUN: false", "UNSUPPORTED"),
    "requires-star": ("REQUIRES: *\nRUN: true", "UNRESOLVED"),
    "bad-condition": ("REQUIRES: a &&\nRUN: true", "UNRESOLVED"),
    "unsupported": ("UNSUPPORTED: mac, linux\nRUN: false", "UNSUPPORTED"),
    "xfail": ("XFAIL: *\nRUN: false", "XFAIL"),
    "xpass": ("XFAIL: linux\nRUN: true", "XPASS"),
    "xfail-elsewhere": ("XFAIL: mac\nRUN: false", "FAIL"),
    "xfail-covers-a-missing-tool": ("XFAIL: *\nRUN: no-such-tool", "XFAIL"),
    "xfail-does-not-cover-syntax": ("XFAIL: *\nRUN: true |", "UNRESOLVED"),
    "retry-keeps-t": ("ALLOW_RETRIES: 2\nRUN: echo >> %t\nRUN: wc -l %t | grep ^2", "FLAKYPASS"),
    "retries-run-out": ("ALLOW_RETRIES: 1\nRUN: echo >> %t\nRUN: wc -l %t | grep ^3", "FAIL"),
    "bad-retries": ("ALLOW_RETRIES: x\nRUN: true", "UNRESOLVED"),
    "define": ("DEFINE: %{a} = x\nDEFINE: %{b} = %{a}y\nRUN: echo %{b} | grep -x xy", "PASS"),
    "redefine": ("DEFINE: %{a} = true\nRUN: %{a}\nREDEFINE: %{a} = false\nRUN: %{a}", "FAIL"),
    "redefine-needs-a-define": ("REDEFINE: %{a} = true\nRUN: true", "UNRESOLVED"),
    "define-does-not-leak": ("RUN: echo '%{a}' | grep '{a}'", "PASS"),
    "if": ("RUN: %if linux %{ true %} %else %{ false %}", "PASS"),
    "else": ("RUN: %if mac %{ true %} %else %{ %if linux %{ false %} %}", "FAIL"),
    "unclosed-if": ("RUN: %if linux %{ true", "UNRESOLVED"),
    "line": ("\nRUN: echo %(line) %(line+2) %(line-1) | grep -x '2 4 1'", "PASS"),
    "percent": ("RUN: echo %%s%%%%t | grep -x '.s..t'", "PASS"),
    "configured": ("RUN: %greet | grep hello\nRUN: %outer\nRUN: ls %path/lit.cfg.py", "PASS"),
    "backslash-is-literal": (r"RUN: echo '%back' > %t" + "\n" + r"RUN: grep -F 'a\\b' %t", "PASS"),
    "captures": ("RUN: echo %twice(ab) | grep -x abab", "PASS"),
    "pattern-with-context": ("RUN: shout no-shout | grep -x no-shout", "PASS"),
}
PATH_FORMS = (
    "%s %S %p %t %basename_t %/s %/S %/p %/t %:s %:S %:p %:t %{s:real} %{/S:real} %{t:real} %{/s:regex_replacement} "
    "%{s:stem} %{s:basename} %{t:stem} %{pathsep} %{fs-src-root} %{fs-tmp-root} %{fs-sep}"
)


def test_every_verdict_is_lits(tmp_path):
    files = {"lit.cfg.py": CONFIG + SETTINGS, **{f"{name}.test": text for name, (text, _) in CASES.items()}}
    expected = {f"{name}.test": verdict for name, (_, verdict) in CASES.items()}
    assert lit_verdicts(write(tmp_path / "lit", files)) == expected
    run = run_pytest(write(tmp_path / "ours", files))
    assert run.verdicts == expected
    assert "Traceback" not in run.output


@pytest.mark.parametrize("folder", ["plain", "größe", "per%scent"])
def test_path_forms_expand_as_in_lit(tmp_path, folder):
    log = tmp_path / "log"
    script = "".join(f"RUN: echo {form} >> {log}\n" for form in PATH_FORMS.split())
    root = write(tmp_path / folder, {"lit.cfg.py": CONFIG, "sub/a.b.test": script})
    assert lit_verdicts(root) == {"sub/a.b.test": "PASS"}
    expected = log.read_text()
    log.unlink()
    assert run_pytest(root).verdicts == {"sub/a.b.test": "PASS"}
    assert log.read_text() == expected


def test_paths_with_spaces_and_quotes_work_as_far_as_in_lit(tmp_path):
    tests = {"quoted a.test": 'RUN: cat "%s" > "%t"', "bare a.test": "RUN: cat %s", "it's.test": 'RUN: cat "%s"'}
    root = write(tmp_path / "a b", {"lit.cfg.py": CONFIG, **tests})
    expected = {"quoted a.test": "PASS", "bare a.test": "FAIL", "it's.test": "PASS"}
    assert run_pytest(root).verdicts == lit_verdicts(root) == expected


def test_recursive_expansion_has_the_configs_limit(tmp_path):
    config = CONFIG + "config.substitutions += [('%c', 'true'), ('%b', '%c'), ('%a', '%b'), ('%z', '%z z')]\n"
    files = {"lit.cfg.py": config + "config.recursiveExpansionLimit = 3\n", "a.test": "RUN: %a", "z.test": "RUN: %z"}
    root = write(tmp_path, files)
    assert run_pytest(root).verdicts == lit_verdicts(root) == {"a.test": "PASS", "z.test": "UNRESOLVED"}


def test_a_stale_temporary_file_cannot_make_a_test_pass(tmp_path):
    stale = {"Output/a.test.tmp": "", "Output/a.test.tmp.dir/f": "", "Output/aa.test.tmp": "a neighbour's"}
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: ls %t || ls %t.dir", **stale})
    assert run_pytest(root).verdicts == {"a.test": "FAIL"}
    assert [path.name for path in (root / "Output").glob("*.tmp*")] == ["aa.test.tmp"]
