"""Copies of large libraries in huge pages. They must be shared, and hold the bytes that a fresh process would have."""

import gc
import os

import pytest
from compiling import build, build_library
from references import llvm_tool

from pytest_dxil.process.launcher import Launcher
from pytest_dxil.process.warm import images
from pytest_dxil.transcript import Route

LIBRARY = """
__attribute__((section(".text.table"))) const char table[8 << 20] = {[4 << 20] = %d};
%s
int number(int at) { return table[at]; }"""
PATCH = """
__attribute__((constructor)) static void patch(void) {
  mprotect((char *)((long)table & -4096), sizeof table, PROT_READ | PROT_WRITE | PROT_EXEC);
  *(volatile char *)(table + (4 << 20)) = 9;
  mprotect((char *)((long)table & -4096), sizeof table, PROT_READ | PROT_EXEC);
}"""
# Prints the inode of each image that it has.
TOOL = r"""
int number(int);
int main(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char line[999], inode[99]; fgets(line, sizeof line, maps);)
    if (strstr(line, "memfd:") && sscanf(line, "%*s %*s %*s %*s %s", inode)) puts(inode);
  return number(4 << 20);
}"""


@pytest.fixture(autouse=True)
def copy_early(monkeypatch):
    monkeypatch.setattr(images, "_FORKS_BEFORE_COPYING", 2)
    monkeypatch.setattr(images, "_SPARE_BYTES", 0)


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_LEAST_BYTES", 4 << 20)
    monkeypatch.setattr(images, "_MADV_COLLAPSE", 0)  # So that these tests mean the same where it is unknown.
    return build(tmp_path / "tool", TOOL, library_with(tmp_path, 1), f"-Wl,-rpath,{tmp_path}")


def library_with(folder, number, constructor=""):
    return build_library(folder / "libtable.so", LIBRARY % (number, constructor))


def run_warm(bench, tool, **fields):
    assert bench.use_often(tool, **fields)
    return bench.run(bench.command(tool, **fields))


def test_a_rebuilt_library_gets_a_new_image(bench, tool, tmp_path):
    before = run_warm(bench, tool)
    library_with(tmp_path, 2)
    after = run_warm(bench, tool)
    assert (before.exit_code, after.exit_code) == (1, 2)
    assert b"" != before.stdout != after.stdout != b""


def test_pages_that_a_constructor_has_changed_are_kept(bench, tool, tmp_path):
    library_with(tmp_path, 1, PATCH)
    assert run_warm(bench, tool) == (9, b"", b"")


def test_nothing_is_copied_when_memory_is_short(bench, tool, monkeypatch):
    monkeypatch.setattr(images, "_SPARE_BYTES", 1 << 60)
    assert run_warm(bench, tool) == (1, b"", b"")


def test_workers_share_an_image_until_the_last_lets_go(tool, tmp_path):
    part = images.Part(0, 4 << 20, os.fsencode(tmp_path / "libtable.so"), 4096, "image-of-table")
    first, second, third = (images.Images(lambda: str(tmp_path)) for _ in range(3))
    assert first.get(part) is None
    made, borrowed = first.get(part), second.get(part)
    assert os.path.sameopenfile(made.fileno(), borrowed.fileno())
    assert borrowed.read() == (tmp_path / "libtable.so").read_bytes()[4096 : 4096 + part.size]
    del made, borrowed
    gc.collect()
    with open(tool, "rb"), open(tool, "rb"):  # They take the descriptor to which the link leads.
        assert third.get(part) is None
    assert third.get(part).read(8) == (tmp_path / "libtable.so").read_bytes()[4096:4104]


def test_opt_works_from_images_and_leaks_no_option(bench, tmp_path):
    bench.launcher = Launcher(warm=True, shared_folder=lambda: str(tmp_path))
    opt, module = llvm_tool("opt"), b"define i32 @f(i32 %x) {\n  %y = add i32 %x, 0\n  ret i32 %y\n}\n"
    assert bench.use_often(opt, "--version")
    assert list(tmp_path.glob("image-*"))
    for options in (["-passes=instcombine", "-print-after-all"], ["-passes=instcombine"], [], ["-unknown"]):
        bench.compare(bench.command(opt, "-S", *options), stdin=module)
        assert bench.route is Route.WARM


@pytest.mark.parametrize(("limit", "is_tight"), [("1000\n", True), ("max\n", False)])
def test_spare_memory_is_within_the_containers_limit(tmp_path, monkeypatch, limit, is_tight):
    monkeypatch.setattr(images, "_CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text(limit)
    (tmp_path / "memory.current").write_text("400\n")
    assert (images._spare_memory() == 600) == is_tight
