"""Every way in which files, configs and the machine can change what a test does, and the life of the record."""

import functools
import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest
from references import program
from suites import BASH_CONFIG, environment

import pytest_dxil
from pytest_dxil.dxc.locate import DEMO, choose

PASSING = "echo a > '%t'\nRUN: FileCheck '%s' < '%t'\nCHECK: a"  # On Windows an `echo` in a pipe is a program.


def relink(path, target):
    path.unlink()
    path.symlink_to(target)


def test_each_kind_of_input_runs_its_own_test(project):
    root = project.root
    reader = """
        #include <sys/syscall.h>
        int main(int n, char **words) { char c; read(syscall(SYS_open, words[1], 0), &c, 1); return c != 'a'; }"""
    files = (
        "read",
        "raw",
        "static",
        "bare",
        "relative",
        "looked",
        "mode",
        "gone",
        "linked/in",
        "sh",
        "a",
        "b",
        "same",
    )
    project.write({f"data/{name}": "a" for name in files})
    project.write({"data/b": "b", "data/listed/one": "", "data/globbed/1.txt": "a", "reader.c": reader})
    project.write(
        {"bin/wrapper": "#!/bin/sh\ninner\n", "bin/inner": "#!/bin/sh\n", "bin/script": f"#!{root}/bin/shell\n"}
    )
    project.compile("reader.c", "-obin/reader", compiler="gcc")
    project.compile("reader.c", "-static", "-obin/static", compiler="gcc")
    (root / "data/link").symlink_to("a")
    (root / "data/text").symlink_to("a")
    (root / "bin/shell").symlink_to(shutil.which("true"))
    (root / "data/mode").chmod(0o755)

    def write(name):
        return lambda: project.write({f"data/{name}": "b"})

    def keep_time():
        before = (root / "data/same").stat()
        write("same")()
        os.utime(root / "data/same", ns=(before.st_atime_ns, before.st_mtime_ns))

    cases = {
        "in_process": ("FileCheck %s < %top/data/read\nCHECK: a", write("read")),
        "raw_call": ("reader %top/data/raw", write("raw")),
        "static": ("static %top/data/static", write("static")),
        "no_environment": ("/usr/bin/env -i %top/bin/reader %top/data/bare", write("bare")),
        "relative": ("cd %top/data && reader ../data/./relative", write("relative")),
        "in_a_shell": ("sh -c 'grep a $0/sh' %top/data", write("sh")),
        "same_size_and_time": ("grep a %top/data/same", keep_time),
        "size": ("test -s %top/data/looked", lambda: project.write({"data/looked": ""})),
        "mode": ("test -x %top/data/mode", lambda: (root / "data/mode").chmod(0o644)),
        "gone": ("test -e %top/data/gone", (root / "data/gone").unlink),
        "in_vain": ("not test -e %top/data/new/deep", write("new/deep")),
        "listed": ("ls %top/data/listed | count 1", write("listed/two")),
        "globbed": ("cat %top/data/globbed/*.txt | not grep b", write("globbed/2.txt")),
        "link": ("grep a %top/data/link", lambda: relink(root / "data/link", "b")),
        "text_of_link": ("readlink %top/data/text | grep -x a", lambda: relink(root / "data/text", "./a")),
        "own_link": ("ln -s %top/data/linked %t && grep a %t/in", write("linked/in")),
        "own_link_in_vain": ("ln -s %top/data/later %t && not test -e %t", write("later")),
        "behind_wrapper": ("wrapper", lambda: project.write({"bin/inner": "#!/bin/sh\nexit 1"})),
        "earlier_on_path": ("uname", lambda: project.write({"bin/uname": "#!/bin/sh\nexit 1"})),
        "interpreter": ("script", lambda: relink(root / "bin/shell", shutil.which("false"))),
    }
    project.tests(
        **{name: line for name, (line, _) in cases.items()},
        temporary="mkdir %t && echo a > %t/a && grep a %t/a && mktemp",
    )
    project.record()
    broken = set()
    for group in (list(cases)[::2], list(cases)[1::2]):
        for name in group:
            cases[name][1]()
        broken.update(group)
        assert (ran := project.run()).tests == ran.failed == broken, ran


@pytest.mark.windows
@pytest.mark.parametrize("forks", ["0", "1"])
def test_tests_whose_commands_run_in_process(project, forks):
    project.write({"test/Inputs/a": "a", "test/Inputs/b": "b"})
    project.tests(a="FileCheck '%s' --input-file '%S/Inputs/a'\nCHECK: a", b="diff '%S/Inputs/b' '%S/Inputs/b'")
    project.tests(own=PASSING, unsupported="x\nREQUIRES: no")
    project.record(PYTEST_DXIL_NO_FORK=forks)
    project.write({"test/Inputs/a": "b"})
    project.tests(new=PASSING, own=PASSING + "b")
    ran = project.run(PYTEST_DXIL_NO_FORK=forks)
    assert (ran.failed, ran.passed) == ({"a", "own"}, {"new"}) and "2 unaffected" in ran.output, ran


@pytest.mark.windows
def test_a_program_that_cannot_be_observed_always_runs(project):
    project.tests(starts="'%python' -Sc pass", own=PASSING)
    project.run(PYTEST_DXIL_NO_FORK="1")
    ran = project.run(PYTEST_DXIL_NO_FORK="1")
    assert ran.tests == {"starts"} and "starts.test: it starts a program, and" in ran.output, ran


def test_an_external_shell(project):
    project.write({"test/lit.cfg.py": project.config + BASH_CONFIG, "a": "a", "b": "b"})
    project.tests(**{name: f"for each in 1; do grep $(echo {name}) %top/{name}; done" for name in "ab"})
    project.record()
    project.write({"a": "b"})
    assert (ran := project.run()).tests == ran.failed == {"a"}, ran


def test_what_cannot_be_known_always_runs(project, tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address := f"{tmp_path}/s")
        server.listen()
        project.write({"test/fixed/conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef any(): pass"})
        project.write({"test/fixed/a.test": "RUN: true", "test/test_python.py": "def test_it(): pass"})
        project.tests(
            network='%python -Sc "import socket; socket.socket()"',
            server=f"%python -Sc \"import socket; socket.socket(socket.AF_UNIX).connect('{address}')\"",
            appends="echo a >> %top/log",
            once="sh -c 'mkdir %top/made'",
            own=PASSING,
        )
        assert project.run().exit_code == 0
        ran = project.run()
    assert (ran.passed, ran.failed) == ({"network", "server", "appends", "fixed/a", "test_it"}, {"once"}), ran
    assert "network.test: it uses the network" in ran.output


def test_an_input_that_changes_after_it_was_read_is_not_taken_for_read(project):
    project.write({"word": "a"})
    project.tests(a="grep a %top/word", b="echo b > %top/word")
    assert project.run().exit_code == 0
    assert project.run().failed == {"a"}


def test_warm_python_tools(project):
    tool = "import sys, early\nif __name__ == '__main__' and len(sys.argv) > 1:\n    import late\n"
    project.write({"tool/main.py": tool, "lib/early.py": "", "lib/late.py": ""})
    project.write(
        {"test/lit.cfg.py": project.config + f"config.environment['PYTHONPATH'] = {str(project.root / 'lib')!r}"}
    )
    early = {f"early{n}": "%python %top/tool/main.py" for n in range(4)}
    project.tests(**early, late="%python %top/tool/main.py late", own=PASSING)
    assert "0 warm" not in project.record().output
    project.write({"lib/late.py": "raise SystemExit(1)"})
    assert (ran := project.run()).tests == ran.failed == {"late"}, ran
    project.write({"tool/early.py": "raise SystemExit(1)"})
    assert (ran := project.run()).tests == ran.failed == {*early, "late"}, ran


def test_the_dxc_library_and_what_it_includes(project):
    shader = '// RUN: %dxc -T ps_6_0 %s | FileCheck %s\n// CHECK: @main\n#include "{}.h"\n'
    body = "float main() : SV_Target { return 1; }"
    (project.root / "test/lit.cfg.py").unlink()
    project.write({f"test/{name}.hlsl": shader.format(name) for name in "ab"} | {"test/a.h": body, "test/b.h": body})
    library = project.root / "bin/libdxcompiler.so"
    library.symlink_to(choose(DEMO).path)
    project.record(f"--dxc-library={library}")
    project.write({"test/b.h": "error"})
    assert (ran := project.run(f"--dxc-library={library}")).tests == ran.failed == {"b"}, ran
    relink(library, shutil.which("true"))
    assert project.run(f"--dxc-library={library}").failed == {"a", "b"}


def test_configs_and_options(project):
    own_format = "import lit.formats, lit.Test\nclass F(lit.formats.ShTest): execute = lambda *a: (lit.Test.PASS, '')"
    own_format += "\nconfig.test_format = F()"
    locals_ = {
        "substitution": ("config.substitutions.append(('%x', 'true'))", "%x", "true", "false"),
        "variable": ("config.environment['X'] = 'one'", "printenv X | grep one", "one", "two"),
        "feature": ("config.available_features.add('one')", "false\nREQUIRES: two", "one", "two"),
        "unsupported": ("config.unsupported = True", "false", "True", "False"),
        "pipefail": ("config.pipefail = False", "false | true", "False", "True"),
        "format": (own_format, "true", "PASS", "FAIL"),
    }  # fmt: skip
    for name, (config, line, _, _) in locals_.items():
        project.write({f"test/{name}/lit.local.cfg": config, f"test/{name}/a.test": f"RUN: {line}"})
    project.tests(own=PASSING)
    project.record()
    project.write(
        {f"test/{name}/lit.local.cfg": config.replace(old, new) for name, (config, _, old, new) in locals_.items()}
    )
    assert (ran := project.run()).tests == ran.failed == {f"{name}/a" for name in locals_}, ran
    assert "own" in project.run(LIT_XFAIL="own.test").failed
    project.run()
    assert "own" in project.run("--lit-timeout=1000").tests


def test_a_tool_in_a_hook_with_its_code_and_what_it_has_kept(project):
    hook = """
        import functools, pathlib
        from pytest_dxil import Outcome
        answer = functools.cache(lambda: int(pathlib.Path("answer").read_text()))
        def pytest_lit_find_tool(command):
            return (lambda command, stdin: Outcome(answer() + 0)) if command.name == "true" else None"""
    project.tests(a="true", b="true")
    project.record()
    project.write({"test/conftest.py": hook, "answer": "0"})
    assert project.record().tests == {"a", "b"}
    project.write({"answer": "1"})
    assert project.run().failed == {"a", "b"}
    project.write({"answer": "0"})
    project.run()
    project.write({"test/conftest.py": hook.replace("+ 0", "+ 1")})
    assert project.run().failed == {"a", "b"}


@pytest.mark.parametrize(("folder", "workers"), [(".", "-n0"), ("test", "-n2")])
def test_what_a_conftest_reads_as_it_loads(project, folder, workers):
    hook = """
        from pytest_dxil import Outcome
        ANSWER = int(open("answer").read())
        def pytest_lit_find_tool(command):
            return (lambda command, stdin: Outcome(ANSWER)) if command.name == "true" else None"""
    project.tests(a="true")
    project.write({f"{folder}/conftest.py": hook, "answer": "0"})
    project.record(workers)
    project.write({"answer": "1"})
    assert project.run(workers).failed == {"a"}


READINGS = {
    "opens": 'int(open("answer").read())',
    "looks": 'int(pathlib.Path("flag").exists())',
    "lists": 'len(os.listdir("folder")) - 1',
    "imports": 'int(bool(importlib.util.find_spec("optional")))',
    "starts": 'int(subprocess.check_output([sys.executable, "-Sc", "print(open(\'answer\').read())"]))',
}
SERVES_TRUE = """
import importlib.util, os, pathlib, subprocess, sys
from pytest_dxil import Outcome
answers = []
{reading}
def pytest_lit_find_tool(command):
    return (lambda command, stdin: Outcome(answers[0])) if command.name == "true" else None"""


@pytest.mark.parametrize(
    ("module", "way", "where", "workers"),
    [
        ("conftest", "looks", "", "-n0"),
        ("conftest", "lists", "", "-n0"),
        ("conftest", "imports", "", "-n0"),
        ("conftest", "starts", "", "-n0"),
        ("driver", "opens", "", "-n0"),
        ("driver", "looks", "def pytest_configure(): ", "-n0"),
        ("driver", "lists", "", "-n1"),
    ],
)
def test_what_a_conftest_or_a_plugin_learns_before_the_first_test(project, module, way, where, workers):
    code = SERVES_TRUE.format(reading=f"{where}answers.append({READINGS[way]})")
    project.write({f"{module}.py": code, "answer": "0", "folder/one": ""})
    project.tests(a="true")
    run = functools.partial(project.run, workers, *(["-pdriver"] if module == "driver" else []), PYTHONPATH=".")
    assert run().passed == {"a"}
    project.write({"unrelated": ""})
    assert run().tests == ({"a"} if way == "starts" else set())
    project.write({"answer": "1", "flag": "", "folder/two": "", "optional.py": ""})
    assert run().failed == {"a"}


def test_what_a_hook_reads_for_the_workers(project):
    reading = """
def pytest_configure_node(node): node.workerinput["answer"] = int(open("answer").read())
def pytest_configure(config): answers.append(getattr(config, "workerinput", {}).get("answer"))"""
    project.write({"conftest.py": SERVES_TRUE.format(reading=reading), "answer": "0"})
    project.tests(a="true")
    project.record("-n1")
    project.write({"answer": "1"})
    assert project.run("-n1").failed == {"a"}


def test_a_config_may_keep_a_function_that_is_observed_while_it_loads(project):
    project.write({"test/lit.cfg.py": project.config + "config.finds = os.path.exists"})
    project.tests(own=PASSING)
    project.record()


def test_another_version_of_the_plugin_runs_all(project):
    copy = shutil.copytree(pytest_dxil.__path__[0], project.root / "pytest_dxil")
    project.tests(own=PASSING)
    project.record()
    with open(copy / "transcript.py", "a") as module:
        module.write("# Another version.\n")
    assert "own.test: pytest_dxil/transcript.py has changed" in project.run().output


def test_a_damaged_or_foreign_record_means_a_full_run(project):
    project.tests(own=PASSING)
    path = project.root / "kept/footprints"
    project.record(f"--lit-footprints={path}")
    good = path.read_bytes()
    for content, why in (
        (good[:-9], "the record is damaged"),
        (good[:200] + bytes([good[200] ^ 1]) + good[201:], "the record is damaged"),
        (good.replace(b"footprints 1", b"footprints 2", 1), "another release of pytest-dxil wrote the record"),
    ):
        path.write_bytes(content)
        assert f"own.test: {why}" in project.run(f"--lit-footprints={path}").output
    before = os.umask(0o71)
    try:
        assert "another kind of machine" in project.run(f"--lit-footprints={path}").output
    finally:
        os.umask(before)


def test_a_fresh_checkout_runs_nothing(project):
    project.write({"toy.c": "int main() {}"})
    project.compile("toy.c", "-obin/toy")
    project.tests(own=PASSING, tool="toy")
    project.run()
    project.root.rename(old := project.root.with_name("old"))
    shutil.copytree(old, project.root, copy_function=shutil.copy)
    assert (ran := project.run()).tests == set(), ran


def test_a_change_is_remembered_through_partial_runs_shards_and_workers(project):
    project.write({"word": "a"})
    project.tests(**dict.fromkeys("abcd", "grep a %top/word"), own=PASSING)
    shards = [project.start("--lit-affected", f"--lit-shard={number}/2") for number in (1, 2)]
    assert sorted(name for shard in shards for name in project.finish(shard).passed) == ["a", "b", "c", "d", "own"]
    assert (ran := project.run("-n2")).exit_code == 0 and not ran.tests, ran
    project.write({"word": "b"})
    assert project.run("-k", "own or a.test").tests == {"a"}
    assert (ran := project.run("-n2")).tests == ran.failed == set("abcd"), ran


def test_a_run_that_is_killed_loses_no_change_and_leaves_no_process(project):
    project.write({"word": "a", "pipe": ""})
    project.tests(a="sh -c 'cat %top/pipe'", b="grep a %top/word")
    project.run()
    project.write({"word": "b"})
    (pipe := project.root / "pipe").unlink()
    os.mkfifo(pipe)
    process = project.start("--lit-affected", TMPDIR=str(project.root))
    with open(pipe, "w"):  # It opens once the test is reading.
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate()
        for child in children:
            while psutil.wait_procs([child], 0.05)[1] and child.status() != psutil.STATUS_ZOMBIE:
                pass
    pipe.unlink()
    project.write({"pipe": ""})
    assert project.run().failed == {"b"}


def test_dxil_lit_takes_it_from_lit_opts(project):
    project.write({"word": "a"})
    project.tests(a="grep a %top/word", own=PASSING)

    def lit():
        env = environment(LIT_OPTS="--lit-affected")
        return subprocess.run(
            [program("dxil-lit"), "-j2", "test"], cwd=project.root, env=env, capture_output=True, text=True
        )

    assert "2 of 2 tests ran" in lit().stdout
    assert (done := lit()).returncode == 0 and "0 of 2 tests ran" in done.stdout and "Passed" not in done.stdout, done
    project.write({"word": "b"})
    assert (done := lit()).returncode == 1 and "1 of 2 tests ran" in done.stdout, done


def test_a_run_without_the_option_loads_none_of_it(project):
    project.tests(own="%python -Sc pass")
    project.write({"conftest.py": "import sys\ndef pytest_unconfigure(): print(*sys.modules)"})
    output = project.pytest().output
    assert "pytest_dxil.process.launcher" in output and "observe." not in output and "affected." not in output
    assert sys.platform != "linux" or not (project.root / ".pytest_cache/d/dxil/footprints").exists()
