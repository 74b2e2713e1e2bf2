import os
import shutil
import signal
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from compiling import build, build_library
from references import llvm_tool, program
from suites import run_pytest

from pytest_dxil.process import launcher
from pytest_dxil.process.warm import native, pool
from pytest_dxil.process.warm import tool as warm_tool
from pytest_dxil.transcript import Route

INTROSPECT = r"""
static void show(const char *path) {
  FILE *file = fopen(path, "r");
  for (int c; (c = getc(file)) != EOF;) putchar(c);
  fclose(file);
}
static void goodbye(void) { puts("atexit"); }
__attribute__((constructor)) static void first(void) { atexit(goodbye); }
__attribute__((destructor)) static void last(void) { puts("destructor"); }
int main(int argc, char **argv, char **envp) {
  char text[4096] = "";
  printf("errno %d, %s, %s\n", errno, program_invocation_name, program_invocation_short_name);
  for (int i = 0; i <= argc; i++) printf("argument %s\n", argv[i] ? argv[i] : "end");
  printf("layout %d %d\n", envp == environ, envp == argv + argc + 1);
  for (; *envp; envp++) puts(*envp);
  for (unsigned long *pair = (unsigned long *)(envp + 1); *pair; pair += 2) printf("%lu ", *pair);
  printf("%s %s\n", getenv("LIT_CURRENT_TESTCASE"), (char *)getauxval(AT_EXECFN));
  if (readlink("/proc/self/exe", text, sizeof text) > 0) puts(text);
  puts(getcwd(text, sizeof text));
  show("/proc/self/cmdline"), show("/proc/self/environ"), show("/proc/self/comm"), show("/proc/self/limits");
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(text, sizeof text, status))
    if (strstr(text, "Sig") == text ? text[3] != 'Q' :
        strstr(text, "Umask") || strstr(text, "Tracer") || strstr(text, "NSpgid"))
      fputs(text, stdout);
  fclose(status);
  for (int fd = 0; fd < 64; fd++) printf("%d ", fcntl(fd, F_GETFD));
  for (int c; (c = getchar()) != EOF;) fputc(c, stderr);
  fflush(stdout);
  return system("env") + argc;
}
"""
ACTOR = r"""
int main(int argc, char **argv) {
  if (argc < 2) return 0;
  if (!strcmp(argv[1], "abort")) abort();
  if (!strcmp(argv[1], "fault")) *(volatile int *)0 = 1;
  if (!strcmp(argv[1], "hang")) pause();
  if (!strcmp(argv[1], "flood")) for (;;) puts("more");
  if (!strcmp(argv[1], "kill-parent")) kill(getppid(), SIGKILL), pause();
  return atoi(argv[1]);
}
"""
# What a constructor does, how main shows it, and why that keeps a library from being warm.
CONSTRUCTORS = {
    "reads-the-test-name": ('strcpy(text, getenv("LIT_CURRENT_TESTCASE"));', "name of the test"),
    "reads-pwd": ('strcpy(text, getenv("PWD"));', "PWD"),
    "asks-for-oldpwd": ('text[0] = getenv("OLDPWD") ? 121 : 110;', "PWD"),
    "reads-an-argument": ("if (argc > 1) strcpy(text, argv[1]);", "arguments"),
    "keeps-an-argument": ("static char *one[2]; one[1] = argv[1]; kept = one;", "arguments"),
    "walks-back-to-the-arguments": ("text[0] = !!environ[-2][0];", "arguments"),
    "compares-argc": ("text[0] = argc > 2 ? 'y' : 'n';", "number of its arguments"),
    "reads-the-machines-state": ('close(open("/proc/meminfo", O_RDONLY));', "/proc/meminfo"),
    "reads-cmdline": ('close(open("/proc/self/cmdline", O_RDONLY));', "file of its own"),
    "reads-the-seconds": ("srand(time(0));", "clock"),
    "reads-the-clock": ("static struct timespec began; clock_gettime(CLOCK_MONOTONIC, &began);", "clock"),
    "reads-its-processor-time": ("srand(clock());", "clock"),
    "seeds-from-the-kernels-bytes": ("srand(*(int *)getauxval(AT_RANDOM));", "random seed"),
    "seeds-from-the-processor": ("static __thread volatile long seed; seed = COUNTER;", "random seed"),
    "draws-a-word": ("long seed; getrandom(&seed, sizeof seed, GRND_NONBLOCK);", "random"),
    "reads-the-folder": ("getcwd(text, sizeof text);", "working folder"),
    "reads-its-pid": ("pid = getpid();", "process id"),
    "prints": ('puts("hello"); fflush(stdout);', "streams"),
    "reads-stdin": ("read(0, text, 3);", "streams"),
    "opens-a-relative-file": ('text[0] = 48 + (open("here", O_RDONLY) > 0);', "file of its own"),
    "keeps-a-file-open": ('open("/bin/sh", O_RDONLY);', "keeps a file open"),
    "starts-a-thread": ("pthread_t thread; pthread_create(&thread, 0, (void *)pause, 0);", "thread"),
    "draws-a-seed": ("char seed[16]; getrandom(seed, 16, 0);", "random"),
    "shares-memory": ("mmap(0, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);", "system call"),
    "ignores-sigchld": ("signal(SIGCHLD, SIG_IGN);", "SIGCHLD"),
}
EARLY = """
#ifdef __x86_64__
#define COUNTER __builtin_ia32_rdtsc()
#else
#define COUNTER ({ long ticks; asm volatile("mrs %%0, cntvct_el0" : "=r"(ticks)); ticks; })
#endif
char text[4096]; char **kept; int pid;
__attribute__((constructor)) static void early(int argc, char **argv) { %s }
void show(void) { printf("%%s %%s %%d\\n", text, kept ? kept[1] : "", !pid || pid == getpid()); }
"""
SHOW = "void show(void); int main(void) { show(); }"


@pytest.fixture(scope="module")
def actor(tmp_path_factory):
    return build(tmp_path_factory.mktemp("actor") / "actor", ACTOR)


@pytest.mark.parametrize("options", [(), ("-no-pie",)], ids=["pie", "no-pie"])
def test_a_fork_is_like_a_fresh_process(bench, tmp_path, options):
    tool = build(tmp_path / "a tool", INTROSPECT, *options)
    folder = tmp_path / "é ' \""
    folder.mkdir()
    assert bench.use_often("alias", executable=str(tool))
    command = bench.command("alias", "", "a b", "\udcff", executable=str(tool), cwd=folder)
    result = bench.compare(command, stdin=b"\xff\0input", umask=0o027)
    assert bench.route is Route.WARM
    assert result.exit_code == 4
    assert result.stdout.endswith(b"atexit\ndestructor\n")


@pytest.mark.parametrize(
    ("word", "code"), [("7", 7), ("300", 44), ("abort", -signal.SIGABRT), ("fault", -signal.SIGSEGV)]
)
def test_exit_code(bench, actor, word, code):
    assert bench.use_often(actor)
    assert (bench.run(bench.command(actor, word)).exit_code, bench.route) == (code, Route.WARM)
    assert (bench.run(bench.command(actor)).exit_code, bench.route) == (0, Route.WARM)


@pytest.mark.parametrize("word", ["hang", "flood"])
def test_a_stuck_fork_is_killed_and_the_tool_stays_warm(bench, actor, word):
    assert bench.use_often(actor)
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb"), open(os.devnull, "rb") as null:
        process, _ = bench.launcher.start(bench.command(actor, word), (null.fileno(), writer, writer))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.05)
        bench.launcher.kill_running()
        assert process.wait(10) == -signal.SIGKILL
    assert (bench.run(bench.command(actor, "3")).exit_code, bench.route) == (3, Route.WARM)


def test_a_killed_server_gives_no_exit_code_and_is_replaced(bench, actor):
    assert bench.use_often(actor)
    with pytest.raises(ChildProcessError, match="exit code is lost"):
        bench.run(bench.command(actor, "kill-parent"))
    bench.launcher.kill_running()
    assert bench.run(bench.command(actor, "3")).exit_code == 3
    assert bench.use_often(actor)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_server_that_is_lost_between_commands_fails_none(bench, actor, monkeypatch, number):
    assert bench.use_often(actor)
    monkeypatch.setattr(warm_tool, "LOAD_SECONDS", 0.2)
    os.kill(bench.launcher._pool.pids()[0], number)
    assert (bench.run(bench.command(actor, "3")).exit_code, bench.route) == (3, Route.SPAWNED)


@pytest.fixture(scope="module")
def early(tmp_path_factory):
    """A tool with a library, and one without, whose constructor does what the variable ROW selects."""
    folder = tmp_path_factory.mktemp("early")
    rows = [f'if (!strcmp(getenv("ROW"), "{row}")) {{ {code} }}\n' for row, (code, _) in CONSTRUCTORS.items()]
    source = EARLY % "".join(rows)
    library = build_library(folder / "libearly.so", source)
    return build(folder / "linked", SHOW, library, f"-Wl,-rpath,{folder}"), build(folder / "whole", source + SHOW)


@pytest.mark.parametrize("row", CONSTRUCTORS)
def test_a_library_whose_constructor_sees_the_command_is_spawned(bench, early, row):
    assert not bench.use_often(early[0], "first", env={"ROW": row, "PWD": "/"})
    assert CONSTRUCTORS[row][1] in bench.why(early[0])


@pytest.mark.parametrize("large", [0, 1 << 30], ids=["large", "small"])
def test_such_a_constructor_of_the_executable_runs_in_each_fork(bench, tmp_path, monkeypatch, early, large):
    monkeypatch.setattr(native, "_LARGE_EXECUTABLE", large)
    monkeypatch.setattr(pool, "_SPAWNS_BEFORE_WARMING", 0)
    (tmp_path / "here").touch()
    for row in CONSTRUCTORS:
        bench.compare(bench.command(early[1], "second", env={"ROW": row, "PWD": "/"}), stdin=b"input")
        assert bench.route is Route.WARM, row


def test_a_library_may_keep_argc_and_argv_as_rust_does(bench, tmp_path):
    source = """
        static int *count; static __thread char **words;
        __attribute__((constructor)) static void early(int argc, char **argv) {
          *(count = malloc(4)) = argc; words = argv;
        }
        void show(void) { printf("%d %s %s", *count, words[1], words[*count - 1]); }"""
    tool = build(tmp_path / "tool", SHOW, build_library(tmp_path / "libkeep.so", source), f"-Wl,-rpath,{tmp_path}")
    assert bench.use_often(tool, "first")
    for count, route in ((253, Route.WARM), (254, Route.SPAWNED)):
        assert bench.run(bench.command(tool, *range(count))).stdout == b"%d 0 %d" % (count + 1, count - 1)
        assert bench.route is route


def test_a_library_that_asks_for_one_number_of_arguments_is_found_out(bench, tmp_path):
    library = build_library(tmp_path / "libearly.so", EARLY % "text[0] = argc == 4 ? 'y' : 'n';")
    tool = build(tmp_path / "tool", SHOW, library, f"-Wl,-rpath,{tmp_path}")
    assert bench.use_often(tool, "a") and bench.use_often(tool, "a", "b")
    assert bench.compare(bench.command(tool, "a", "b", "c")).stdout.startswith(b"y")
    assert "number of its arguments" in bench.why(tool)


def test_each_fork_has_random_bytes_of_its_own(bench, tmp_path):
    tool = build(tmp_path / "tool", 'int main(void) { printf("%ld", *(long *)getauxval(AT_RANDOM)); }')
    assert bench.use_often(tool)
    assert len({bench.run(bench.command(tool)).stdout for _ in range(3)}) == 3


@pytest.mark.parametrize("root", ["test_source_root", "test_exec_root", "lit.cfg.py"])
def test_a_program_in_the_suites_folders_can_always_be_overwritten(bench, tmp_path, actor, root):
    tool = shutil.copy(actor, tmp_path / "tool")
    (tmp_path / root).touch()
    for number in range(4):
        test = str(tmp_path / "folder" / f"{number}.test")
        bench.run(bench.command(tool, config=SimpleNamespace(**{root: tmp_path}), test_path=test))
    tool.write_bytes(b"")
    assert "suite's own folders" in bench.why(tool)


def test_a_command_can_overwrite_a_warm_program_that_it_names(bench, tmp_path, actor):
    tool = shutil.copy(actor, tmp_path / "tool")
    assert bench.use_often(tool)
    assert bench.run(bench.command(program("cp"), program("false"), "tool")) == (0, b"", b"")
    assert bench.run(bench.command(tool)).exit_code == 1


def test_a_tool_stays_warm_while_a_wrapper_runs_it_and_can_still_be_overwritten(bench, tmp_path, actor):
    tool = shutil.copy(actor, tmp_path / "tool")
    routes = []
    for number in range(8):
        assert bench.run(bench.command("/bin/sh", "-c", '"$1" 3', f"/Output/{number}", tool)).exit_code == 3
        routes.append(bench.run(bench.command(tool)) and bench.route)
    assert routes[-5:] == [Route.WARM] * 5
    for source, code in (("false", 1), ("true", 0), ("false", 1)):
        assert bench.run(bench.command(program("cp"), program(source), tool)) == (0, b"", b"")
        assert {bench.run(bench.command(tool)).exit_code for _ in range(20)} == {code}
        assert bench.route is Route.WARM


@pytest.mark.parametrize("name", ["opt", "llc", "llvm-mc", "llvm-objdump", "llvm-readobj", "lldb"])
def test_llvms_tools_are_warm(bench, name):
    assert bench.use_often(llvm_tool(name), "--version"), bench.launcher.notes


def test_a_library_may_try_whether_random_numbers_work(bench, tmp_path):
    library = build_library(tmp_path / "libearly.so", EARLY % "char byte; getrandom(&byte, 1, GRND_NONBLOCK);")
    assert bench.use_often(build(tmp_path / "tool", SHOW, library, f"-Wl,-rpath,{tmp_path}"))


def test_a_library_that_is_loaded_later_sees_the_arguments(bench, tmp_path):
    plugin = build_library(tmp_path / "plugin.so", EARLY % 'printf("%d %s", argc, argv[argc - 1]);')
    tool = build(tmp_path / "tool", "int main(int argc, char **argv) { return !dlopen(argv[1], RTLD_LAZY); }")
    assert bench.use_often(tool, plugin)
    assert bench.compare(bench.command(tool, plugin, "last")).stdout == b"3 last"


def test_a_plugin_may_have_a_function_that_is_never_bound(bench, tmp_path):
    plugin = build_library(tmp_path / "plugin.so", "void absent(void); void unused(void) { absent(); }")
    tool = build(tmp_path / "tool", "int main(int argc, char **argv) { return !dlopen(argv[1], RTLD_LAZY); }")
    assert bench.use_often(tool, plugin)
    assert bench.compare(bench.command(tool, plugin)).exit_code == 0


def test_a_variable_that_a_constructor_reads_has_each_commands_value(bench, tmp_path):
    tool = build(tmp_path / "tool", EARLY % 'strcpy(text, getenv("MODE"));' + SHOW)
    for mode in "ab":
        assert bench.use_often(tool, env={"MODE": mode})
    for mode in "abc":
        assert bench.compare(bench.command(tool, env={"MODE": mode})).stdout.startswith(mode.encode())


def test_a_constructor_sees_the_right_kind_of_stream(bench, tmp_path):
    tool = build(tmp_path / "tool", EARLY % 'sprintf(text, "%ld", lseek(2, 0, SEEK_CUR));' + SHOW)
    assert bench.use_often(tool)
    for _ in range(4):
        assert bench.run(bench.command(tool), pipes=True).stdout.startswith(b"-1 ")
    assert bench.route is Route.WARM
    assert bench.run(bench.command(tool)).stdout.startswith(b"0 ")
    assert bench.run(bench.command(tool), stderr_starts_with=b"abc").stdout.startswith(b"3 ")


@pytest.mark.parametrize("what", ["tool", "library", "library-earlier-on-the-path", "file-read-at-load"])
def test_what_is_rebuilt_is_loaded_again(bench, tmp_path, what):
    (tmp_path / "first").mkdir()
    (tmp_path / "setting").write_text("0")
    source = f"""
        static int value;
        __attribute__((constructor)) static void early(void) {{
          FILE *file = fopen("{tmp_path}/setting", "r"); fscanf(file, "%%d", &value); fclose(file);
        }}
        int number(void) {{ return value + %d; }}"""
    main = "int number(void); int main(void) { return number() + %d; }"
    library = build_library(tmp_path / "libnumber.so", source % 0)
    tool = build(tmp_path / "tool", main % 0, library)
    env = {"LD_LIBRARY_PATH": f"{tmp_path}/first:{tmp_path}"}
    assert bench.use_often(tool, env=env)
    if what == "tool":
        build(tool, main % 5, library)
    elif what == "file-read-at-load":
        (tmp_path / "setting").write_text("5")
    else:
        build_library(library if what == "library" else tmp_path / "first" / library.name, source % 5)
    assert [bench.run(bench.command(tool, env=env)).exit_code for _ in range(4)] == [5] * 4
    assert bench.route is Route.WARM


@pytest.mark.parametrize(
    ("option", "why"),
    [("-static", "statically"), ("-fsanitize=address", "sanitizer"), ("-fsanitize=undefined", "sanitizer")],
)
def test_an_unfit_build_is_spawned(bench, tmp_path, option, why):
    tool = build(tmp_path / "tool", ACTOR, option)
    assert not bench.use_often(tool)
    assert why in bench.why(tool)


def test_a_setuid_tool_is_spawned(bench, tmp_path):
    tool = build(tmp_path / "tool", ACTOR)
    tool.chmod(0o4700)
    assert not bench.use_often(tool)
    assert "setuid" in bench.why(tool)


def test_a_loader_variable_keeps_it_spawned(bench, actor):
    assert not bench.use_often(actor, env={"LD_DEBUG": "files"})
    assert "LD_DEBUG" in bench.why(actor)


def test_a_shim_from_other_sources_is_not_used(bench, actor, monkeypatch):
    monkeypatch.setattr(native, "shim_edition", lambda: "shim-edition-of-a-later-commit")
    assert not bench.use_often(actor)
    assert "install pytest-dxil again" in bench.why(actor)


def test_without_the_shim_it_is_spawned(bench, actor, monkeypatch):
    monkeypatch.setattr(native, "SHIM", native.SHIM + ".absent")
    assert not bench.use_often(actor)
    assert "C compiler" in bench.why(actor)


def test_a_long_command_line_is_spawned(bench, actor):
    assert bench.use_often(actor)
    assert (bench.run(bench.command(actor, "4", "x" * 100_000)).exit_code, bench.route) == (4, Route.SPAWNED)
    assert "characters" in bench.why(actor)


def test_a_missing_folder_is_an_error_as_for_a_spawn(bench, actor, tmp_path):
    assert bench.use_often(actor)
    with pytest.raises(FileNotFoundError, match="absent"):
        bench.run(bench.command(actor, cwd=tmp_path / "absent"))


def test_a_test_of_determinism_sees_new_addresses(bench, tmp_path):
    tool = build(tmp_path / "tool", 'int main(void) { printf("%p", main); }')
    assert bench.use_often(tool)
    commands = [bench.command(tool, "/suite/a.ll", "-o", f"/Output/{n}", test_path="/suite/a.ll") for n in range(2)]
    assert len({bench.run(command, pipes=True).stdout for command in commands}) == 2


def test_a_command_cannot_use_the_addresses_of_the_one_before(bench, tmp_path):
    tool = build(tmp_path / "tool", 'int main(void) { printf("%p", main); }')
    for test in ("/suite/a.ll", "/suite/b.ll", "/suite/c.ll"):
        addresses = {bench.run(bench.command(tool, word, test_path=test), pipes=True).stdout for word in "xy"}
        assert len(addresses) == 2
    assert bench.route is Route.WARM, bench.launcher.notes


@pytest.mark.parametrize("search_path", [":%s", "lib:%s"])
def test_a_relative_library_path_is_tried_in_each_folder(bench, tmp_path, search_path):
    source, main = "int number(void) { return %d; }", "int number(void); int main(void) { return number(); }"
    for folder in ("plain", "other", "shadowed/lib"):
        (tmp_path / folder).mkdir(parents=True)
    tool = build(tmp_path / "tool", main, build_library(tmp_path / "libnumber.so", source % 1))
    for folder in ("shadowed", "shadowed/lib"):
        build_library(tmp_path / folder / "libnumber.so", source % 2)
    env = {"LD_LIBRARY_PATH": search_path % tmp_path}
    assert bench.use_often(tool, env=env, cwd=tmp_path / "plain")
    assert (bench.run(bench.command(tool, env=env, cwd=tmp_path / "other")).exit_code, bench.route) == (1, Route.WARM)
    assert bench.compare(bench.command(tool, env=env, cwd=tmp_path / "shadowed")).exit_code == 2
    env["ANOTHER"] = "copy"
    assert not bench.use_often(tool, env=env, cwd=tmp_path / "shadowed")
    assert bench.compare(bench.command(tool, env=env, cwd=tmp_path / "plain")).exit_code == 1


def test_one_server_serves_every_folder_of_a_bash_script(bench, tmp_path):
    tool = build(tmp_path / "tool", INTROSPECT)
    assert bench.use_often(tool, env={"PWD": "/first", "OLDPWD": "/", "_": "not", "PWDX": "1"})
    for folder in ("/a", "/a much longer name"):
        bench.compare(bench.command(tool, env={"PWD": folder, "OLDPWD": folder * 2, "_": folder, "PWDX": "1"}))
        assert bench.route is Route.WARM


def test_the_heap_is_laid_out_as_in_a_new_process(bench, tmp_path):
    source = """
        int main(void) {
          char *first = sbrk(0);
          for (int size = 8; size < 5000; size += 16) {
            long *block = malloc(size);
            printf("%td %ld\\n", (char *)block - first, *block);
          }
        }"""
    tool = build(tmp_path / "tool", source)
    assert bench.use_often(tool)
    bench.compare(bench.command(tool))


def test_a_freed_block_is_unmapped_as_in_a_new_process(bench, tmp_path):
    tool = build(tmp_path / "tool", "int main(void) { volatile char *p = malloc(300000); free((void *)p); return *p; }")
    assert bench.use_often(tool)
    assert bench.compare(bench.command(tool)).exit_code == -signal.SIGSEGV


def test_the_users_own_tunables_hold(bench, tmp_path):
    source = 'int main(void) { printf("%d %s", *(char *)malloc(9999), getenv("GLIBC_TUNABLES")); }'
    tool = build(tmp_path / "tool", source)
    env = {"GLIBC_TUNABLES": "glibc.malloc.perturb=254"}
    assert bench.use_often(tool, env=env)
    assert bench.compare(bench.command(tool, env=env)).stdout == b"1 glibc.malloc.perturb=254"


def test_the_tool_that_was_used_longest_ago_makes_room(bench, actor, monkeypatch):
    monkeypatch.setattr(pool, "_MOST_TOOLS", 2)
    for mode in "abac":
        assert bench.use_often(actor, env={"MODE": mode})
    routes = [bench.run(bench.command(actor, env={"MODE": mode})) and bench.route for mode in "ac"]
    assert routes == [Route.WARM, Route.WARM]
    assert len(bench.launcher._pool._tools) == 2


PRINTS_ADDRESS = 'int main(int argc, char **argv) { fprintf(fopen(argv[1], "w"), "%p", main); }'


@pytest.mark.parametrize("other", [2, 3])
@pytest.mark.parametrize("compare", ["cmp", "diff", "true --trace-cmp;cmp"])
def test_a_comparison_of_two_outputs_finds_that_they_depend_on_addresses(tmp_path, compare, other):
    tool = build(tmp_path / "tool", PRINTS_ADDRESS)
    (suite := tmp_path / "suite").mkdir()
    (suite / "a.test").write_text(f"RUN: {tool} %t\n" * 3)
    runs = "".join(f"RUN: {tool} %t.{number} --mode={number}\n" for number in (1, 2, 3))
    (suite / "b.test").write_text(f"{runs}RUN: {compare} %t.1 %t.{other}\n")
    assert list(run_pytest(suite, "a.test", "b.test").verdicts.values()) == ["PASS", "FAIL"]


@pytest.mark.parametrize(
    ("option", "is_comparer"),
    [("--trace=edge,trace-cmp", False), ("--print-diff", False), ("--with=cmp", True), ("--with=llvm-diff", True)],
)
def test_an_option_that_only_ends_like_a_comparer_leaves_the_tool_warm(tmp_path, option, is_comparer):
    tool = build(tmp_path / "tool", PRINTS_ADDRESS)
    (suite := tmp_path / "suite").mkdir()
    (suite / "a.test").write_text("".join(f"RUN: {tool} %t {option} -{number}\n" for number in range(5)))
    run = run_pytest(suite, "-v")
    assert (run.exit_code, "a test runs it again" in run.output) == (0, is_comparer)


def test_a_server_holds_no_socket_that_others_could_reach(bench, actor):
    assert bench.use_often(actor)
    servers = psutil.Process().children(recursive=True)
    sockets = [connection for server in servers for connection in server.net_connections("all")]
    assert sockets
    assert not any(connection.laddr for connection in sockets)


@pytest.mark.parametrize(("is_worker", "first"), [(True, Route.WARM), (False, Route.SPAWNED)])
def test_only_a_worker_loads_a_program_at_once_and_only_for_its_first_environment(bench, monkeypatch, is_worker, first):
    monkeypatch.setattr(launcher, "_controllers", {})
    bench.launcher = launcher.Launcher(warm=True, is_worker=is_worker)
    for env, route in (({}, first), ({"OTHER": "1"}, Route.SPAWNED)):
        assert bench.run(bench.command("/bin/cat", env=env), stdin=b"text").stdout == b"text"
        assert bench.route is route


@pytest.mark.parametrize("early", ["", 'setenv("EARLY", "1", 1);'], ids=["plain", "sets-a-variable"])
def test_one_copy_serves_a_bash_script_before_and_after_cd(bench, tmp_path, early):
    library = build_library(tmp_path / "libearly.so", f"__attribute__((constructor)) void early(void) {{ {early} }}")
    source = "int main(void) { for (char **entry = environ; *entry; entry++) puts(*entry); }"
    tool = build(tmp_path / "tool", source, "-Wl,--no-as-needed", library, f"-Wl,-rpath,{tmp_path}")
    assert bench.use_often(tool, env={"PWD": "/first"})
    servers = bench.launcher._pool.pids()
    for more in ({"OLDPWD": "/first"}, {}, {"OLDPWD": ""}):
        assert (b"EARLY" in bench.compare(bench.command(tool, env={"PWD": "/second", **more})).stdout) == bool(early)
        assert (bench.route, bench.launcher._pool.pids()) == (Route.WARM, servers)
