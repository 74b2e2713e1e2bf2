"""Builds the small C programs that stand for native tools."""

import subprocess

from references import program

INCLUDED = "dlfcn errno fcntl pthread signal stdio stdlib string sys/auxv sys/mman sys/random sys/stat time unistd"
HEADERS = "#define _GNU_SOURCE\n" + "".join(f"#include <{name}.h>\n" for name in INCLUDED.split())


def build(path, source, *options):
    command = [program("gcc"), "-w", "-xc", "-", "-xnone", "-o", path, *options]
    subprocess.run(command, input=HEADERS + source, text=True, check=True)
    return path


def build_library(path, source):
    return build(path, source, "-shared", "-fPIC", f"-Wl,-soname,{path.name}")
