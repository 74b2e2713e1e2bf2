import functools
import os
import subprocess
import time

import pytest
from references import program

from pytest_dxil.errors import InputError
from pytest_dxil.llvm import Analysis, Pass

IR = "define i32 @f(i32 %x) {\n%y = add i32 %x, 0\nret i32 %y\n}"
KEPT = []


def count(module):
    print("count")
    return len(module.instructions)


def double(module, counted):
    print("double")
    return 2 * counted


def show(module, *results):
    print(*results)


def fail(module):
    raise ValueError("no good")


def break_module(module):
    module.instructions[-1].erase()


def keep(module):
    KEPT[:] = module.instructions


def use_kept(module):
    print(KEPT[0])


def surroundings(module):
    print(os.getcwd(), os.environ.get("WORD"))


def hang(module):
    time.sleep(60)


PASSES = [
    Analysis("count", count),
    Analysis("double", double, requires=["count"]),
    Pass("keeps-all", show, requires=["double", "count"], preserves="all"),
    Pass("keeps-count", show, requires=["double"], preserves=["count"]),
    Pass("keeps-none", show, requires=["count"]),
    *(Pass(run.__name__, run) for run in (fail, break_module, keep, use_kept, surroundings, hang)),
]


@pytest.fixture(autouse=True)
def register(opt):
    opt.passes = list(PASSES)


@pytest.mark.parametrize(
    ("passes", "printed"),
    [
        ("keeps-all,keeps-all", "count|double|4 2|4 2"),
        ("keeps-count,keeps-count", "count|double|4|double|4"),
        ("keeps-none,keeps-none", "count|2|count|2"),
        ("print<count>,instcombine,print<count>", "count|2|count|1"),
        ("require<count>,print<count>,invalidate<count>,print<count>", "count|2|count|2"),
        ("module(function(instcombine),module(keeps-none)),globaldce", "count|1"),
        ("print<count>,instcombine,globaldce,print<count>", "count|2|count|1"),
    ],
)
def test_an_analysis_is_computed_once_until_it_is_dropped(opt, passes, printed):
    outcome = opt("-disable-output", f"-passes={passes}", stdin=IR)
    assert (outcome.exit_code, outcome.stderr.decode().splitlines()) == (0, printed.split("|"))


def test_an_exception_shows_the_passs_own_frames(opt):
    message = opt.error("-S", "-fail")
    assert message.startswith(f"dxil-opt: 'fail' raised an exception:\n  File \"{__file__}\"")
    assert message.endswith("ValueError: no good\n")


def test_a_broken_module_names_the_pass(opt):
    assert "broken after 'break_module'\nBasic Block" in opt.error("-S", "-passes=break_module,gvn", stdin=IR)


def test_a_value_does_not_outlive_llvms_passes_or_its_module(opt):
    assert opt("-S", "-passes=keep,use_kept", stdin=IR).stderr == b"%y = add i32 %x, 0\n"
    assert "ReferenceError: this object's module is closed" in opt.error("-S", "-use_kept", stdin=IR)
    assert "ReferenceError: this Instruction was erased" in opt.error("-S", "-passes=keep,gvn,use_kept", stdin=IR)


def test_a_pass_has_the_commands_folder_and_environment(opt, tmp_path):
    assert opt("-S", "-surroundings", env={**os.environ, "WORD": "one"}).stderr.decode() == f"{tmp_path} one\n"
    assert opt("-S", "-surroundings").stderr.decode() == f"{tmp_path} None\n"


def test_a_hang_ends_at_the_deadline(opt):
    with pytest.raises(TimeoutError):
        opt("-S", "-hang", deadline=time.monotonic() + 0.3)
    assert opt("-S").exit_code == 0


BAD_DESCRIPTIONS = {
    "lambda": (lambda: [Pass("p", lambda module: None)], "at the top of a module"),
    "partial": (lambda: [Pass("p", functools.partial(show))], "at the top of a module"),
    "no-colon": (lambda: [Pass("p", "module.function")], "write 'module:name'"),
    "name": (lambda: [Pass("a,b", show)], "cannot stand in a pipeline"),
    "requires-a-string": (lambda: [Pass("p", show, requires="count")], r"such as \['count'\]"),
    "preserves-a-string": (lambda: [Pass("p", show, preserves="count")], r"such as \['count'\]"),
    "unknown-analysis": (
        lambda: [Pass("p", show, preserves=["cuont"])],
        "which 'p' names; the nearest names are count",
    ),
    "twice": (lambda: [Pass("fail", show)], "'fail' is registered twice"),
    "cycle": (lambda: [Analysis("a", show, requires=["b"]), Analysis("b", show, requires=["a"])], "require each other"),
    "other-type": (lambda: [show], "neither a Pass nor an Analysis"),
    "no-module": (lambda: [Pass("p", "no_such_module:run")], "cannot import no_such_module:run: ModuleNotFound"),
}


@pytest.mark.parametrize(("describe", "message"), BAD_DESCRIPTIONS.values(), ids=BAD_DESCRIPTIONS)
def test_a_bad_description_is_no_mere_exit_code(opt, describe, message):
    with pytest.raises(InputError, match=message):
        opt.passes += describe()
        opt("-S", "-passes=p")


PLUGIN = """
from pytest_dxil.llvm import Pass
def run(module): print({word!r})
def pytest_dxil_passes(): return [Pass({word!r}, run)]
"""


def test_load_passes_tells_apart_files_of_one_name(opt, tmp_path):
    for word in ("one", "two"):
        (tmp_path / word).mkdir()
        (tmp_path / word / "conftest.py").write_text(PLUGIN.format(word=word))
    arguments = ["-load-passes=one/conftest.py", "-load-passes=two/conftest.py", "-disable-output", "-passes=two,one"]
    done = subprocess.run([program("dxil-opt"), *arguments], input=b"", capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"two\none\n")


def test_a_pass_in_a_package_keeps_its_relative_imports(opt, tmp_path, monkeypatch):
    package = tmp_path / "some_passes"
    package.mkdir()
    (package / "__init__.py").write_text("WORD = 'relative'")
    (package / "inner.py").write_text(PLUGIN.format(word="p") + "from . import WORD\ndef run(module): print(WORD)")
    monkeypatch.syspath_prepend(tmp_path)
    assert opt("-load-passes=some_passes.inner", "-S", "-passes=p").stderr == b"relative\n"


def test_a_spawned_command_inherits_the_runs_passes(opt):
    command = [program("dxil-opt"), "-disable-output", "-passes=keeps-all,keeps-count,keeps-count"]
    done = subprocess.run(
        command, input=IR.encode(), capture_output=True, env={**os.environ, **opt.tools.environment()}
    )
    assert done.stderr == opt(*command[1:], stdin=IR).stderr == b"count\ndouble\n4 2\n4\ndouble\n4\n"
