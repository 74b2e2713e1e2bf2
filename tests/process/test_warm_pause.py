"""A large executable may be paused inside main. Each of its commands must still do what a fresh process does."""

import platform

import pytest
from compiling import build, build_library
from references import llvm_tool

from pytest_dxil.process.warm import native, pool
from pytest_dxil.transcript import Route

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 pauses in main")

# What main does before it grows its heap, what it does afterwards, and whether it can be paused between the two.
STARTS = {
    "nothing": ("", "", True),
    "keeps-argc": ("*(kept = malloc(4)) = argc;", "number = *kept;", True),
    "sets-errno": ("errno = 42;", "number = errno;", True),
    "renames-itself": ('argv[0] = "other";', "", True),
    "sets-a-variable": ('setenv("NEW", "1", 1);', 'text = getenv("NEW"); number = envp == environ;', True),
    "reads-a-variable": ('text = getenv("PATH");', "number = envp == environ;", True),
    "holds-a-lock": ("pthread_mutex_lock(&lock);", "number = pthread_mutex_trylock(&lock);", True),
    "sets-the-rounding": ("__builtin_ia32_ldmxcsr(0x7f80);", "number = __builtin_ia32_stmxcsr();", True),
    "doubles-argc-in-memory": ("number = argc * 2;", "", False),
    "doubles-argc-on-the-stack": ("local = argc * 2;", "number = local;", False),
    "doubles-argc-in-a-register": (
        'asm volatile("lea (%q0,%q0), %%r15" :: "r"((long)argc));',
        'asm volatile("mov %%r15d, %0" : "=r"(number));',
        False,
    ),
    "asks-for-one-argc": ("local = argc == 4;", "number = local;", False),
    "returns-for-one-argc": ("if (argc == 4) return 9;", "", False),
    "reads-an-argument": ("text = argv[1];", "", False),
    "reads-the-test-name": ('text = strdup(getenv("LIT_CURRENT_TESTCASE"));', "", False),
    "reads-the-clock": ("local = time(0);", "", False),
    "reads-the-processors-counter": ("local = __builtin_ia32_rdtsc();", "", False),
    "reads-stdin": ("number = getchar();", "", False),
    "prints": ('dprintf(1, "early");', "", False),
    "sets-a-handler": ("signal(SIGUSR1, argc == 4 ? SIG_IGN : SIG_DFL);", "raise(SIGUSR1);", False),
    "shares-memory": ("kept = mmap(0, 4, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);", "number = ++*kept;", False),
    "spins-for-the-servers-argc": ("while (argc > 200) local++;", "", False),
}
TOOL = r"""
int picked(void), number, *kept; char *text = ""; void *volatile block;
pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
int main(int argc, char **argv, char **envp) {
  volatile long local = 0;
  %s
  char *first = sbrk(0);
  for (int i = 0; i < 40; i++) block = malloc(100000);
  char last = argv[argc - 1][0];
  %s
  struct sigaction action; sigset_t blocked;
  sigaction(63, NULL, &action), sigprocmask(SIG_BLOCK, NULL, &blocked);
  printf("%%s %%d %%c %%d %%s ", argv[0], argc, last, number, text);
  printf("%%d %%d ", action.sa_handler == SIG_DFL, sigismember(&blocked, 63));
  for (int i = 0; i < 40; i++) memset(block = malloc(100000), 1, 100000);
  printf("%%td %%td", (char *)block - first, (char *)sbrk(0) - first);
}
"""


@pytest.fixture(autouse=True)
def large_and_warm_at_once(monkeypatch):
    monkeypatch.setattr(native, "_LARGE_EXECUTABLE", 0)
    monkeypatch.setattr(pool, "_SPAWNS_BEFORE_WARMING", 0)


def is_paused(bench):
    [tool] = bench.launcher._pool._tools.values()
    return tool._calls_in_main > 0


@pytest.mark.parametrize("row", STARTS)
def test_a_tool_pauses_in_main_only_where_no_command_could_tell(bench, tmp_path, row):
    before, after, can_pause = STARTS[row]
    tool = build(tmp_path / "tool", TOOL % (before, after), "-ffixed-r15")
    for words in ("a", "bc", "def", "g", "hij", "klm"):
        bench.compare(bench.command(tool, *words), stdin=words.encode())
    assert (bench.route, is_paused(bench)) == (Route.WARM, can_pause)


def test_a_main_that_does_little_before_its_arguments_is_not_paused(bench, tmp_path):
    tool = build(tmp_path / "tool", "int main(int argc, char **argv) { puts(strdup(argv[0])); }")
    assert bench.use_often(tool) and not is_paused(bench)


def test_mlir_opt_pauses_in_main(bench):
    command = bench.command(llvm_tool("mlir-opt"), "--canonicalize")
    assert b"func.func" in bench.compare(command, stdin=b"func.func @f() { return }").stdout
    assert (bench.route, is_paused(bench)) == (Route.WARM, True)


def test_a_function_is_picked_after_its_librarys_constructors_have_run(bench, tmp_path):
    source = """
        static int is_ready;
        __attribute__((constructor)) static void early(void) { is_ready = 1; }
        static int one(void) { return 1; }
        static int two(void) { return 2; }
        static void *pick(void) { return is_ready ? two : one; }
        int picked(void) __attribute__((ifunc("pick")));"""
    library = build_library(tmp_path / "libpick.so", source)
    tool = build(tmp_path / "tool", TOOL % ("", "number = picked();"), library, f"-Wl,-z,lazy,-rpath,{tmp_path}")
    assert b" 2 a 2 " in bench.compare(bench.command(tool, "a")).stdout
    assert is_paused(bench)
