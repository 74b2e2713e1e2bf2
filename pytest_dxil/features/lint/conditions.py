"""The rule for features that no config defines, on this machine or any other."""

from __future__ import annotations

import ast
import fnmatch
import functools
import os
import platform
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import pytest_dxil
from pytest_dxil.errors import nearest_names
from pytest_dxil.features.lint.comments import read_source
from pytest_dxil.features.lint.findings import Finding, Rule

_ALWAYS_KNOWN = ("true", "asserts", "shell")
_OF_MACHINES = {
    platform.system(): "Linux Windows Darwin FreeBSD NetBSD OpenBSD DragonFly SunOS AIX Haiku OS/390",
    platform.machine(): "x86_64 AMD64 i386 i686 aarch64 arm64 ARM64 armv7l ppc64le ppc64 s390x riscv64 loongarch64",
    sys.platform: "linux win32 cygwin darwin aix freebsd* netbsd* openbsd* sunos* zos",
    os.name: "posix nt",
}
"""What a machine says of itself, and what other machines say."""
_KEEP_TEXT = ("format", "items", "keys", "values", "lower", "split")
_ADD = ("add", "append", "extend", "update")
_TOKEN = re.compile(r"(?:[-+=.\w]|\{\{.+?\}\})+")
_FEATURE_GLOB = re.compile(r"[-+=.\w]+|(?=.*[a-zA-Z]{3})[-+=.\w*]+")
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sd]|\{\w*\}")


def find_unknown_features(
    path: str,
    conditions: Sequence[tuple[int, str, str]],
    available: Collection[str],
    sources: Sequence[str],
    extra: Sequence[str],
) -> Iterator[Finding]:
    """Find features that are absent here, that none of the Python `sources` can add, and that no `extra` glob fits."""
    for line, keyword, text in conditions:
        for name in _TOKEN.findall(text):
            if name in available or "{{" in name:
                continue
            globs = {*_ALWAYS_KNOWN, *extra, *_of_other_machines(available)}.union(
                *map(_features_in, [*sources, *_imported(len(sys.modules))])
            )
            if not any(fnmatch.fnmatchcase(name, glob) for glob in globs):
                near = nearest_names(name, sorted({*available, *(glob for glob in globs if "*" not in glob)}), 0.8)
                hint = f"; did you mean {near[0]}?" if near else ""
                yield Finding(
                    path, line, Rule.UNKNOWN_FEATURE, f"{keyword} names {name}, which no config defines{hint}"
                )


@functools.lru_cache(maxsize=1)
def _imported(module_count: int) -> list[str]:
    """Return the files of the project's own modules, such as a config's helpers. The count is the cache's key."""
    installed = (*(sysconfig.get_path(kind) for kind in ("stdlib", "purelib")), pytest_dxil.__path__[0])
    files = (getattr(module, "__dict__", {}).get("__file__") or "" for module in list(sys.modules.values()))
    return [file for file in files if file.endswith(".py") and not file.startswith(installed)]


def _of_other_machines(available: Collection[str]) -> Iterator[str]:
    """Yield other machines' names, of each kind for which a config has made a feature of this machine's."""
    for own, others in _OF_MACHINES.items():
        for spelt in (str, str.lower, str.upper):
            if spelt(own) in available:
                yield from spelt(others).split()


@functools.cache
def _features_in(source: str) -> set[str]:
    """Return the strings that can reach a set of features, with `*` for each part that is computed."""
    try:
        values = _values_by_name(ast.parse(read_source(source)))
    except (SyntaxError, ValueError):
        return set()
    names = [name for name in values if "feature" in name.lower()]
    globs = set()
    for name in names:
        for node in (node for value in values[name] for node in _parts_of(value)):
            globs.add(_PLACEHOLDER.sub("*", _glob_of(node)))
            if isinstance(node, ast.Name) and node.id in values and node.id not in names:
                names.append(node.id)
    return set(filter(_FEATURE_GLOB.fullmatch, globs))


def _parts_of(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what a value may be made of. That is seldom a method's arguments, as in `re.search("windows", triple)`."""
    yield node
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr in _KEEP_TEXT:
            yield from _parts_of(node.func.value)
    elif not isinstance(node, ast.Attribute | ast.Compare):
        for child in ast.iter_child_nodes(node):
            yield from _parts_of(child)


def _values_by_name(tree: ast.AST) -> dict[str, list[ast.AST]]:
    """Return what is assigned, added or passed to each variable, attribute and function, whatever its scope."""
    values: dict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.For):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in (part for whole in targets for part in getattr(whole, "elts", [whole])):
                values[_name_of(target)].append(node.iter if isinstance(node, ast.For) else node.value)
        elif isinstance(node, ast.Call):
            receiver = node.func.value if isinstance(node.func, ast.Attribute) and node.func.attr in _ADD else node.func
            values[_name_of(receiver)] += [*node.args, *node.keywords]
        elif isinstance(node, ast.FunctionDef):
            for parameter in node.args.args:
                values[parameter.arg].append(ast.Name(node.name))
            values[node.name] += [end for end in ast.walk(node) if isinstance(end, ast.Return)]
    values.pop("", None)
    return values


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _glob_of(node: ast.AST) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_glob_of, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _glob_of(node.left) + _glob_of(node.right)
    return "*"
