"""Shows that `dxil-prepare` is linear: its time per instruction from 10,000 to 100,000, beside LLVM's `early-cse`.

Exits 1 if, for any shape of module, an instruction of the largest costs over twice one of the smallest.
"""

import argparse
import contextlib
import sys
import time

from pytest_dxil.llvm import capi
from pytest_dxil.llvm.locate import find_library
from pytest_dxil.llvm.passes import BUILT_IN, Registry
from pytest_dxil.llvm.pipeline import Pipeline
from pytest_dxil.llvm.reading import read

SIZES = (10_000, 30_000, 100_000)


def function(lines, name="f"):
    body = "\n".join(lines)
    return f"define void @{name}(ptr %p0) {{\n{body}\nret void\n}}\n"


def one_pointer(size):
    return function(f"%v{n} = load i{32 << n % 2}, ptr %p0" for n in range(size))


def pointer_chain(size):
    return function(f"%p{n + 1} = load ptr, ptr %p{n}" for n in range(size))


def constant_geps(size):
    stores = (f"store i32 {n}, ptr getelementptr (float, ptr @g, i32 {n})" for n in range(size))
    return f"@g = global [{size} x float] undef\n{function(stores)}"


def many_functions(size):
    lines = [
        "%a = alloca [4 x float]",
        "%e = getelementptr [4 x float], ptr %a, i32 0, i32 1",
        "%r = atomicrmw add ptr %e, i32 1 monotonic",
        "call void @f0(ptr noundef %e) willreturn",
    ]
    return "".join(function(lines, f"f{n}") for n in range(size // 5))


def cpu_seconds(api, text, passes):
    """The best of three, without parsing and with the check that follows a pass."""
    times = []
    for _ in range(3):
        with contextlib.closing(read(api, text.encode(), "generated", "dxil-pc-shadermodel6.6-library")) as unit:
            start = time.process_time()
            Pipeline(unit, Registry(BUILT_IN), verify=True, verify_each=False).run(passes)
            times.append(time.process_time() - start)
    return min(times)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    api = capi.load(find_library())
    print(f"{'shape':16}{'instructions':>13}{'CPU s':>8}{'us each':>9}{'early-cse, us each':>20}")
    growths = []
    for shape in (one_pointer, pointer_chain, constant_geps, many_functions):
        costs = []
        for size in SIZES:
            ours, peer = (cpu_seconds(api, shape(size), passes) for passes in ("dxil-prepare", "early-cse"))
            costs.append(ours / size)
            print(f"{shape.__name__:16}{size:13,}{ours:8.2f}{ours / size * 1e6:9.1f}{peer / size * 1e6:20.1f}")
        growths.append(costs[-1] / costs[0])
    print(f"The cost of an instruction grows at most {max(growths):.2f} times for ten times the size.")
    return int(max(growths) > 2)


if __name__ == "__main__":
    sys.exit(main())
