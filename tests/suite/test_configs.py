"""Discovery and configs, against the real lit where it can run them."""

import pytest
from suites import CONFIG, lit_verdicts, run_pytest, with_llvm_tools, write

PASSES = "RUN: true\n"


def test_discovery_is_lits(tmp_path):
    files = {
        "lit.cfg.py": CONFIG
        + "config.suffixes += ['.py', '.txt']\nconfig.excludes = ['Inputs', 'lit.cfg.py', 'no.test']",
        "a.test": PASSES,
        "no.test": PASSES,
        ".hidden.test": PASSES,
        "other.ll": PASSES,
        "test_x.py": "# RUN: true\nraise SystemExit",
        "test-a.txt": "RUN: true\n>>> 1\n2\n",
        "build/b.test": PASSES,
        ".dotted/c.test": PASSES,
        "Inputs/test_data.py": "def test_it(): assert False",
        "Output/d.test": PASSES,
        "local/lit.local.cfg": "config.suffixes = ['.ll']\nconfig.environment['A'] = '1'",
        "local/deeper/e.ll": "RUN: printenv A",
        "local/f.test": PASSES,
        "off/lit.local.cfg": "config.unsupported = True",
        "off/g.test": "RUN: false",
    }
    root = write(tmp_path, files)
    expected = dict.fromkeys(
        ["a.test", "test_x.py", "test-a.txt", "build/b.test", ".dotted/c.test", "local/deeper/e.ll"], "PASS"
    )
    assert run_pytest(root).verdicts == lit_verdicts(root) == {**expected, "off/g.test": "UNSUPPORTED"}


def test_python_tests_in_a_suite_still_run(tmp_path):
    config = CONFIG + "config.suffixes = ['.py']\nconfig.excludes = ['lit.cfg.py']"
    files = {"lit.cfg.py": config, "conftest.py": "", "test_a.py": "def test_it(): pass", "build/test_b.py": "1/0"}
    assert run_pytest(write(tmp_path, files)).verdicts == {"test_a.py::test_it": "PASS"}


def test_named_files_and_folders(tmp_path):
    files = {"lit.cfg.py": CONFIG + "config.excludes = ['Inputs']", "x/a.test": PASSES, "x/b.test": PASSES}
    root = write(tmp_path, {**files, "y/z/c.test": PASSES, "y/Inputs/d.test": PASSES})
    assert list(run_pytest(root, "x/b.test", "y").verdicts) == ["x/b.test", "y/z/c.test"]
    assert run_pytest(root, "y/Inputs").verdicts == lit_verdicts(root, "y/Inputs") == {"y/Inputs/d.test": "PASS"}
    assert list(run_pytest(root / "y" / "z").verdicts) == ["c.test"]
    assert list(run_pytest(root, "--ignore=y", "--ignore-glob=*/a.test").verdicts) == ["x/b.test"]


def test_collection_reads_no_test_file(tmp_path):
    spy = "import sys\n"
    spy += "sys.addaudithook(lambda name, args: name == 'open' and '.test' in str(args[0]) and print('READ'))"
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": spy, "a.test": PASSES})
    assert "READ" not in run_pytest(root, "--collect-only", "-s").output
    assert "READ" in run_pytest(root, "-s").output


def test_params_and_path(tmp_path):
    config = CONFIG + "config.substitutions.append(('%mode', lit_config.params['mode'] + lit_config.params['flag']))"
    root = write(
        tmp_path, {"lit.cfg.py": config, "bin/tool": '#!/bin/sh\ntest "$1" = a=b', "a.test": "RUN: tool %mode"}
    )
    assert run_pytest(root, "--lit-param=mode=a=b", "--lit-param=flag", "--lit-path=bin").verdicts == {"a.test": "PASS"}


@pytest.fixture
def tree(tmp_path):
    """A source tree with a nested suite, and two build trees."""
    main = CONFIG + "config.test_source_root = os.path.dirname(__file__)\nconfig.environment['KIND'] = config.kind"
    site = "config.kind = {!r}\nlit_config.load_config(config, {!r})"
    files = {
        "src/lit.cfg.py": main,
        "src/a.test": "RUN: printenv KIND > %t",
        "src/d/b.test": "RUN: printenv KIND | grep fast",
    }
    files |= {"src/unit/lit.cfg.py": main, "src/unit/c.test": "RUN: printenv KIND | grep unit", "pytest.ini": ""}
    for build, kind, source in (("fast", "fast", "src"), ("slow", "slow", "src"), ("fast/unit", "unit", "src/unit")):
        files[f"{build}/lit.site.cfg.py"] = site.format(kind, str(tmp_path / source / "lit.cfg.py"))
    return write(tmp_path, files)


@pytest.mark.parametrize("arguments", [["fast"], ["src", "--lit-site-config=fast"], ["src", "-olit_site_configs=fast"]])
def test_site_config_in_a_build_tree(tree, arguments):
    assert run_pytest(tree, *arguments).verdicts == dict.fromkeys(
        ["src/a.test", "src/d/b.test", "src/unit/c.test"], "PASS"
    )
    assert (tree / "fast/Output/a.test.tmp").read_text() == "fast\n"


def test_tests_named_by_their_place_in_the_build_tree(tree):
    assert list(run_pytest(tree, "fast/d/b.test", "fast/unit/c.test").verdicts) == ["src/d/b.test", "src/unit/c.test"]
    assert run_pytest(tree, "--lit-site-config=fast", "src/unit/c.test").verdicts == {"src/unit/c.test": "PASS"}
    assert "to reproduce: pytest slow/d/b.test" in run_pytest(tree, "slow/d").output
    assert run_pytest(tree, "fast/absent.test").exit_code == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize(
    "arguments", ["fast/d/b.test fast/unit", "fast fast/unit/c.test", "fast/unit/c.test fast/d", "fast/unit fast"]
)
def test_a_nested_build_folder_is_collected_once(tree, arguments):
    output = run_pytest(tree, *arguments.split(), "--collect-only", "-q").output
    assert (output.count("src/d/b.test"), output.count("src/unit/c.test")) == (1, 1)


@pytest.mark.parametrize("flag", ["--lit-path", "--dxc-source", "--dxc-library", "--dxil-libllvm"])
def test_a_path_after_a_flag_does_not_hide_the_ini_file(tmp_path, flag):
    files = {"tests/pytest.ini": "[pytest]\nlit_features = x", "tests/a.test": "REQUIRES: x\nRUN: true"}
    root = write(tmp_path, {**files, "other/pytest.ini": "[pytest]"})
    assert run_pytest(root / "tests", flag, "../other").verdicts == {"a.test": "PASS"}


def test_two_build_trees_of_one_source_both_run(tree):
    assert sorted(run_pytest(tree, "fast/d", "slow/d").verdicts.values()) == ["FAIL", "PASS"]


def test_lit_llvm_serves_each_suite_its_own_config(tmp_path):
    setup = (
        "import lit.llvm\nconfig.host_triple = config.target_triple = {!r}\nlit.llvm.initialize(lit_config, config)\n"
    )
    local = "from lit.llvm import llvm_config\nconfig.environment['T'] = llvm_config.config.target_triple"
    files = {}
    for name in ("arm", "x86"):
        files |= {f"{name}/lit.cfg.py": CONFIG + setup.format(name), f"{name}/d/lit.local.cfg": local}
        files[f"{name}/d/a.test"] = f"REQUIRES: shell, target={name}\nRUN: printenv T | grep {name}"
    assert run_pytest(write(tmp_path, files), "arm/d", "x86/d").verdicts == {
        "arm/d/a.test": "PASS",
        "x86/d/a.test": "PASS",
    }


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_broken_site_config_is_named_for_a_test_that_is_not_in_the_build_tree(tmp_path, workers):
    run = run_pytest(
        write(tmp_path, {"build/lit.site.cfg.py": "\nraise OSError('no tool')"}), workers, "build/d/a.test"
    )
    assert run.verdicts == {"build/lit.site.cfg.py": "UNRESOLVED"}
    assert "lit.site.cfg.py:2: OSError: no tool" in run.output


@pytest.mark.parametrize("arguments", ["s s/sub", "s/sub/b.test s"])
def test_a_folder_keeps_its_tests_when_a_part_of_it_is_named_too(tmp_path, arguments):
    root = write(tmp_path, {"pytest.ini": "", "s/lit.cfg.py": CONFIG, "s/a.test": PASSES, "s/sub/b.test": PASSES})
    run = run_pytest(root, *arguments.split())
    assert run.verdicts == {"s/a.test": "PASS", "s/sub/b.test": "PASS"}
    assert "2 passed" in run.output


def test_configs_written_for_older_lits(tmp_path):
    config = CONFIG.replace("ShTest()", "ShTest(True)") + (
        "import lit.util\n"
        "assert lit.util.capture(['echo', 'a']) == 'a\\n' and not lit_config.quiet\n"
        "config.substitutions.append(('%dxv', None))\n"
        "if lit_config.maxIndividualTestTime < 1: lit_config.maxIndividualTestTime = 1\n"
    )
    tests = {
        "t.test": "RUN: touch %T/f && ls Output/f",
        "none.test": "RUN: echo %dxv | grep None",
        "slow.test": "RUN: sleep 60",
    }
    run = run_pytest(write(tmp_path, {"lit.cfg": config, **tests}))
    assert run.verdicts == {"t.test": "PASS", "none.test": "PASS", "slow.test": "TIMEOUT"}


SCRIPT_FORMAT = """\
import os, lit.formats, lit.LitConfig, lit.Test, lit.TestRunner
class Script(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        own = lit.LitConfig.LitConfig({settings}, useValgrind=False, valgrindLeakCheck=False, valgrindArgs=[],
            noExecute=False, debug=False, isWindows=os.name == "nt", order="smart", params={{}})
        assert own.quiet and not lit_config.quiet
        folder, base = lit.TestRunner.getTempPaths(test)
        os.makedirs(folder, exist_ok=True)
        result = lit.TestRunner.executeScriptInternal(test, own, base, [open(test.getSourcePath()).read()], folder)
        {values} = result
        return lit.Test.FAIL if code else lit.Test.PASS, out + err
"""


@pytest.mark.windows
@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ("progname='p', path=[], quiet=True", "out, err, code, late"),
        ("'p', [], True", "(out, err, code, late)"),
        ("progname='p', path=[], diagnostic_level='error'", "out, err, code, late, updated"),
    ],
    ids=["lit 21", "lit 21 by position", "lit 22"],
)
def test_formats_written_for_older_lits(tmp_path, settings, values):
    config = CONFIG + "sys.path.insert(0, os.path.dirname(__file__))\nimport own\nconfig.test_format = own.Script()"
    own = SCRIPT_FORMAT.format(settings=settings, values=values)
    root = write(tmp_path, {"lit.cfg.py": config, "own.py": own, "a.test": "echo a", "b.test": "rm absent"})
    assert run_pytest(root).verdicts == {"a.test": "PASS", "b.test": "FAIL"}


def test_preamble_and_extra_substitutions(tmp_path):
    shell = "ShTest(extra_substitutions=[('%x', 'one')], preamble_commands=['echo %x > %t'])"
    root = write(
        tmp_path, {"lit.cfg.py": CONFIG.replace("ShTest()", shell), "a.test": "RUN: grep one %t", "b.test": ""}
    )
    assert run_pytest(root).verdicts == lit_verdicts(root) == {"a.test": "PASS", "b.test": "PASS"}


CUSTOM_FORMAT = """\
import os, lit.formats, lit.Test
class Lines(lit.formats.FileBasedTest):
    def getTestsForPath(self, suite, parts, lit_config, config):
        if parts[-1].endswith(".cases"):
            for code in open(suite.getSourcePath(parts)).read().split():
                yield lit.Test.Test(suite, parts + (code,), config)
    def execute(self, test, lit_config):
        return getattr(lit.Test, test.path_in_suite[-1]), "the format's own log"
"""


def test_custom_format_lists_and_executes(tmp_path):
    config = CONFIG + "sys.path.insert(0, os.path.dirname(__file__))\nimport lines\nconfig.test_format = lines.Lines()"
    root = write(tmp_path, {"lit.cfg.py": config, "lines.py": CUSTOM_FORMAT, "a.cases": "PASS FAIL UNSUPPORTED"})
    run = run_pytest(root)
    assert run.verdicts == lit_verdicts(root) == {f"a.cases/{code}": code for code in ("PASS", "FAIL", "UNSUPPORTED")}
    assert "the format's own log" in run.output
    assert run_pytest(root, "a.cases").verdicts == run.verdicts


def test_parallelism_group_holds_across_workers(tmp_path):
    config = CONFIG + "lit_config.parallelism_groups['one'] = 1\nconfig.parallelism_group = 'one'"
    script = "RUN: sh -c 'mkdir %S/held && sleep 0.1 && rmdir %S/held'"
    root = write(tmp_path, {"lit.cfg.py": config, **{f"{index}.test": script for index in range(8)}})
    assert list(run_pytest(root, "-n2").verdicts.values()) == ["PASS"] * 8


def test_a_tools_own_tests_run_the_real_one(tmp_path):
    script = "RUN: echo a | FileCheck %s\nCHECK: a"
    root = write(tmp_path, {"lit.cfg.py": with_llvm_tools(), "FileCheck/a.test": script, "other/a.test": script})
    assert "commands: 2 in process, 0 warm, 0 spawned" in run_pytest(root, "other").output
    assert "commands: 1 in process" in run_pytest(root, "FileCheck").output
    assert "commands: 1 in process" in run_pytest(root, "other", "-olit_spawn_tools=FileCheck").output


def test_another_projects_tool_of_the_same_name_is_not_replaced(tmp_path):
    files = {"lit.cfg.py": CONFIG, "bin/count": "#!/bin/sh\nexit 1", "bin/FileCheck": "#!/bin/sh\nexit 1"}
    root = write(tmp_path, {**files, "a.test": "RUN: count 0", "b.test": "RUN: echo a | FileCheck %s\nCHECK: a"})
    assert run_pytest(root, "--lit-path=bin").verdicts == {"a.test": "FAIL", "b.test": "FAIL"}


BROKEN = {
    "raises": ("\nundefined", "lit.cfg.py:2: NameError: name 'undefined' is not defined"),
    "syntax": ("\nif:", "lit.cfg.py:2: SyntaxError"),
    "fatal": ("\nlit_config.fatal('no tools')", "lit.cfg.py:2: no tools"),
    "error": ("\nlit_config.error('bad value')", "lit.cfg.py:2: bad value"),
    "exits": ("\nsys.exit(3)", "lit.cfg.py:2: the config exits with 3"),
}


def test_a_broken_config_is_one_failure_and_other_tests_run(tmp_path):
    files = {
        "good/lit.cfg.py": CONFIG,
        "good/a.test": PASSES,
        "good/local/lit.local.cfg": "1/0",
        "good/local/a.test": PASSES,
    }
    for name, (config, _) in BROKEN.items():
        files |= {f"{name}/lit.cfg.py": config, f"{name}/a.test": PASSES, f"{name}/sub/b.test": PASSES}
    run = run_pytest(write(tmp_path, {**files, "raises/sub/test_p.py": "def test_p(): pass"}))
    failed = dict.fromkeys([*(f"{name}/lit.cfg.py" for name in BROKEN), "good/local/lit.local.cfg"], "UNRESOLVED")
    assert run.verdicts == {"good/a.test": "PASS", "raises/sub/test_p.py::test_p": "PASS", **failed}
    for name, (_, message) in BROKEN.items():
        assert f"{name}/{message}" in run.output
    assert "Traceback" not in run.output
    assert run_pytest(tmp_path, "raises/a.test").verdicts == {"raises/a.test": "UNRESOLVED"}


def test_a_source_folder_names_the_flag_for_its_site_config(tmp_path):
    site = "lit_config.load_config(config, __file__.replace('lit.site.cfg.py', '../source/lit.cfg.py'))"
    files = {"source/lit.cfg.py": CONFIG + "config.tools_dir", "source/a.test": "RUN: true"}
    root = write(tmp_path, {**files, "build/lit.site.cfg.py": site})
    assert "--lit-site-config BUILD" in run_pytest(root, "source/a.test").output
    with_site_config = run_pytest(root, "build").output
    assert "tools_dir" in with_site_config
    assert "--lit-site-config BUILD" not in with_site_config
