"""Builds the libraries that warm tools and observe tests, and copies lit into the package.

Without a C compiler, native tools are spawned, warm Python tools are a little slower, and `--lit-affected` runs every
test that starts a program.
"""

import shutil
import sys
import sysconfig
from glob import glob
from importlib.metadata import distribution
from pathlib import Path
from runpy import run_path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

SHIM = Extension(
    "pytest_dxil.process.warm._shim",
    sources=sorted(glob("pytest_dxil/process/warm/shim/*.c")),
    depends=["pytest_dxil/process/warm/shim/shim.h"],
    define_macros=[("EDITION", '"{}"'.format(run_path("pytest_dxil/process/warm/__init__.py")["shim_edition"]()))],
    extra_compile_args=["-std=gnu11", "-fvisibility=hidden"],
    extra_link_args=["-Wl,-z,initfirst", "-Wl,-z,now"],
    optional=True,
    py_limited_api=True,  # It is preloaded, never imported, so one build serves every Python.
)
ARENAS = Extension(
    "pytest_dxil.process.warm.interpreter._arenas",
    sources=["pytest_dxil/process/warm/interpreter/arenas.c"],
    extra_compile_args=["-std=gnu11"],
    optional=True,
    py_limited_api=True,
)


def observing(name, *sources, flags=()):
    folder = "pytest_dxil/process/observe/native"
    return Extension(
        f"pytest_dxil.process.observe.{name}",
        sources=[f"{folder}/{source}.c" for source in sources],
        depends=[f"{folder}/observe.h"],
        extra_compile_args=["-std=gnu11", "-fvisibility=hidden", "-O2", *flags],
        extra_link_args=["-Wl,-z,now", "-pthread", "-ldl"],
        optional=True,
        py_limited_api=True,
    )


OBSERVERS = [
    observing("_observer", "supervisor", "image", "digest", "x86", flags=["-mpopcnt"]),
    observing("_breakpoints", "breakpoints"),
]


class BuildWithLit(build_py):
    def run(self):
        super().run()
        lit = distribution("lit")
        if not lit.version.startswith("23."):
            sys.exit(f"the build needs lit 23, and has lit {lit.version}: leave out --no-build-isolation")
        private = Path("." if self.editable_mode else self.build_lib, "pytest_dxil/run/private-lit")
        shutil.rmtree(private, ignore_errors=True)
        shutil.copytree(lit.locate_file("lit"), private / "lit", ignore=shutil.ignore_patterns("__pycache__"))
        for name in lit.files:
            if name.name == "LICENSE.TXT":
                shutil.copy(name.locate(), private)


setup(
    cmdclass={"build_py": BuildWithLit},
    ext_modules=[SHIM, ARENAS, *OBSERVERS] if sys.platform == "linux" else [],
    # A free-threaded Python has no stable ABI, and setuptools stops if it is asked for one.
    options={} if sysconfig.get_config_var("Py_GIL_DISABLED") else {"bdist_wheel": {"py_limited_api": "cp310"}},
)
