"""A tool that is used often has its functions bound ahead. Each must be the one that the loader would have chosen."""

import pytest
from compiling import build
from references import llvm_tool

from pytest_dxil.transcript import Route

OFTEN = 18
TWO_VERSIONS = """
int old(void) { return 1; } __asm__(".symver old, versioned@V1");
int new(void) { return 2; } __asm__(".symver new, versioned@@V2");
int interposed(void) { return 3; }
"""
CALLER = """
int versioned(void), interposed(void);
int own(void) { return 4; }
void %s(void) { printf("%%d %%d %%d\\n", versioned(), interposed(), own()); }
"""
MAIN = """
void early(void), late(void), absent(void) __attribute__((weak));
int own(void) { return 5; }
int (*volatile kept)(const char *);
int main(int argc, char **argv) {
  kept = puts;
  early(), late(), puts(dlerror() ? "an error is left" : "");
  if (argc > 5) absent();
}
"""


@pytest.mark.parametrize("options", [(), ("-no-pie", "-fno-pic")], ids=["pie", "no-pie"])
def test_versions_and_interposers(bench, tmp_path, options):
    def library(name, source, *more):
        return build(tmp_path / f"lib{name}.so", source, "-shared", "-fPIC", "-Wl,-z,lazy", *more)

    (tmp_path / "map").write_text("V1 { versioned; interposed; }; V2 { versioned; } V1;")
    versions = library("versions", TWO_VERSIONS, f"-Wl,--version-script={tmp_path / 'map'}")
    early = library("early", CALLER % "early")  # It was linked before there were versions.
    late = library("late", CALLER % "late", versions)
    first = library("first", "int interposed(void) { return getpid() ? 6 : 0; }")
    tool = build(tmp_path / "tool", MAIN, "-Wl,--no-as-needed,-z,lazy", first, early, late, versions, *options)
    for _ in range(OFTEN):
        bench.run(bench.command(tool))
    assert bench.compare(bench.command(tool)) == (0, b"1 6 5\n2 6 5\n\n", b"")
    assert bench.route is Route.WARM


def test_a_function_is_bound_before_the_command_starts(bench, tmp_path):
    source = """
        extern void *_GLOBAL_OFFSET_TABLE_[];
        int main(int argc, char **argv) {
          if (argc > 5) getppid();
          int at = 3;
          while (at < 8 && _GLOBAL_OFFSET_TABLE_[at] != dlsym(RTLD_DEFAULT, "getppid")) at++;
          return at < 8;
        }"""
    tool = build(tmp_path / "tool", source, "-Wl,-z,lazy")
    codes = [bench.run(bench.command(tool)).exit_code for _ in range(OFTEN)]
    assert (codes[2], codes[-1]) == (0, 1)


def test_mlir_opt_gives_the_same_before_and_after(bench):
    command = bench.command(llvm_tool("mlir-opt"), "--inline", "--canonicalize", "--convert-to-llvm")
    module = b"func.func @f(%a: i32) -> i32 { %b = arith.addi %a, %a : i32\n return %b : i32 }"
    assert len({bench.run(command, stdin=module, pipes=True) for _ in range(OFTEN)}) == 1
    assert bench.route is Route.WARM
