"""Builds the shim that warms native tools. Without it, as without a C compiler, they are spawned."""

import sys
import sysconfig
from glob import glob
from runpy import run_path

from setuptools import Extension, setup

SHIM = Extension(
    "pytest_dxil.process.warm._shim",
    sources=sorted(glob("pytest_dxil/process/warm/shim/*.c")),
    depends=["pytest_dxil/process/warm/shim/shim.h"],
    define_macros=[("EDITION", '"{}"'.format(run_path("pytest_dxil/process/warm/edition.py")["shim_edition"]()))],
    extra_compile_args=["-std=gnu11", "-fvisibility=hidden"],
    extra_link_args=["-Wl,-z,initfirst", "-Wl,-z,now"],
    optional=True,
    py_limited_api=True,  # It is preloaded, never imported, so one build serves every Python.
)

setup(
    ext_modules=[SHIM] if sys.platform == "linux" else [],
    # A free-threaded Python has no stable ABI, and setuptools stops if it is asked for one.
    options={} if sysconfig.get_config_var("Py_GIL_DISABLED") else {"bdist_wheel": {"py_limited_api": "cp310"}},
)
