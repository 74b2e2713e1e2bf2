"""The options and ini keys, the features that they turn on, and the cheap tests that tell a run has tests of ours."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import pytest

from pytest_dxil import features
from pytest_dxil.plugin import private

_Plugin = TypeVar("_Plugin")

FEATURES = pytest.StashKey[list[Any]]()
"""The features of this run, each as a `Carried`."""
EXTRA_ITEMS = pytest.StashKey[list[Callable[[pytest.Collector, str], list[pytest.Item]]]]()
"""Each returns more items for a file that is being collected. They are called for every file."""
PLANNED = pytest.StashKey[Callable[[], Any]]()
"""Set by `dxil-lit`, which has its tests before pytest starts: returns an item for each."""
LIT_COMMAND = "pytest_dxil.plugin.lit_command"
"""The plugin that `dxil-lit` alone loads."""
CONFIG_NAMES = ("lit.site.cfg.py", "lit.site.cfg", "lit.cfg.py", "lit.cfg")
_OPTIONS = {name: features.options_of(name) for name in features.FEATURES}
PATH_FLAGS = frozenset(
    [
        *(option.name for listed in _OPTIONS.values() for option in listed if option.is_path),
        "--lit-path",
        "--lit-site-config",
        "--lit-timings",
        "--lit-results",
        "--dxc-library",
        "--dxc-source",
        "--dxil-libllvm",
    ]
)


_IS_ASKED_FOR: dict[str, Callable[[pytest.Config], object]] = {
    "editor": lambda config: config.pluginmanager.has_plugin("vscode_pytest"),
    "repeat": lambda config: config.getoption("flake_finder_enable", False),
    "collect.extract": lambda config: config.getini("dxc_extract_paths"),
    "regions": lambda config: config.getini("dxil_generated_files"),
    "variables": lambda config: _obeys_variables(config),
    "shards": lambda config: (
        config.option.lit_shard is not None
        or config.option.lit_timings
        or config.option.lit_results
        or "lit_shard" in getattr(config, "workerinput", ())
        or os.environ.get("LIT_NUM_SHARDS")
        or os.environ.get("LIT_RUN_SHARD")
    ),
}
"""The modules of this package whose `PLUGIN` a setting or another plugin turns on."""

_IS_USEFUL: dict[str, Callable[[pytest.Config], object]] = {
    "summary": lambda config: True,
    "progress": lambda config: config.pluginmanager.has_plugin("terminalreporter"),
    "repeat": lambda config: hasattr(config.option, "repeat_scope"),
}
"""Those that load only once a run is known to have tests of ours."""


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("dxil", "RUN-line tests, DXC and DXIL (pytest-dxil)").addoption
    add("--lit-param", action="append", default=[], metavar="NAME[=VALUE]", help="a parameter for lit configs")
    add("--lit-path", action="append", default=[], metavar="DIR", help="put this folder first on the tests' PATH")
    add("--lit-site-config", action="append", default=[], metavar="PATH", help="a lit.site.cfg.py, or its folder")
    add(
        "--lit-timeout", type=_seconds, metavar="SECONDS", help="end a test and its processes after this long; 0: never"
    )
    add("--lit-spawn", action="store_true", help="take no shortcut: start every command that has an executable")
    add("--lit-shard", metavar="K/N", help="run the Kth of N shares of the tests")
    add("--lit-timings", metavar="FILE", help="test times: shards are balanced by it, other runs write it")
    add("--lit-results", metavar="FILE", help="write this shard's results, for dxil-merge")
    add("--dxc-library", metavar="FILE", help="the dxcompiler library to load, or `demo` for the demo's")
    add("--dxc-source", metavar="DIR", help="a DXC checkout to read the DXIL database from")
    add("--dxil-libllvm", metavar="FILE", help="the libLLVM to load")

    ini = parser.addini
    ini("lit_site_configs", "as --lit-site-config", type="paths")
    ini("lit_spawn_tools", "commands that always run as real processes", type="args")
    ini("lit_preload", "Python packages whose modules a warm tool may import ahead of its commands", type="args")
    suffixes = [".hlsl", ".ll", ".mlir", ".test"]
    ini("lit_suffixes", "with no lit config: the files to search for RUN lines", type="args", default=suffixes)
    ini("lit_excludes", "with no lit config: names of files and folders to skip", type="args", default=["Inputs"])
    ini("lit_substitutions", "with no lit config: one `%name = text` on each line", type="linelist")
    ini("lit_features", "with no lit config: features for REQUIRES and the like", type="args")
    ini("lit_filecheck_dialect", "with no lit config: llvm or dxc")
    ini("lit_gtest_batch_size", "the most GoogleTest cases that one process runs", default="512")
    ini("hlsl_filecheck_paths", "folders of tests for DXC's HLSLFileCheck harness", type="paths")
    ini("dxc_library", "as --dxc-library")
    ini("dxc_source", "as --dxc-source")
    ini("dxc_extract_paths", "folders whose shaders may have EXTRACT directives", type="paths")
    ini("dxil_libllvm", "as --dxil-libllvm")
    ini("dxil_generated_files", "files or globs whose generated regions must be fresh", type="linelist")
    ini("dxil_formatter", "a command that formats a file after its regions are generated")

    for option in (option for listed in _OPTIONS.values() for option in listed):
        (add if option.is_flag else ini)(option.name, help=option.help, **option.arguments)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = -1
    if not 0 <= seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return seconds


@contextlib.contextmanager
def as_usage_error(prefix: str = "") -> Iterator[None]:
    """Have an InputError stop the run with one line."""
    from pytest_dxil.errors import InputError

    try:
        yield
    except InputError as error:
        raise pytest.UsageError(f"{prefix}{error}") from None


def is_updating(config: pytest.Config) -> bool:
    return "update" in features_asked_for(config)


def _obeys_variables(config: pytest.Config) -> bool:
    """Under `dxil-lit`, lit itself does."""
    is_set = any(name.startswith(("LIT_FILTER", "LIT_XFAIL", "LIT_UNSUPPORTED", "LIT_OPTS")) for name in os.environ)
    is_wanted = is_set or "lit_variables" in getattr(config, "workerinput", ())
    return is_wanted and not config.pluginmanager.has_plugin(LIT_COMMAND)


def load_plugins(config: pytest.Config) -> None:
    config.stash[FEATURES], config.stash[EXTRA_ITEMS] = [], []
    _load(config, _IS_ASKED_FOR)


def features_asked_for(config: pytest.Config) -> list[str]:
    def is_given(option: features.Option) -> bool:
        return option.is_flag and config.getoption(option.key) not in (None, False, [])

    return [name for name, listed in _OPTIONS.items() if any(map(is_given, listed))]


def load_report_plugins(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(LIT_COMMAND):
        _load(config, _IS_USEFUL)


def _load(config: pytest.Config, table: dict[str, Callable[[pytest.Config], object]]) -> None:
    for name, is_wanted in table.items():
        if is_wanted(config) and not config.pluginmanager.has_plugin(f"dxil-{name}"):
            module = importlib.import_module(f"pytest_dxil.plugin.{name}")
            config.pluginmanager.register(module.PLUGIN(config), f"dxil-{name}")


def plugin_of(config: pytest.Config, name: str, make: Callable[[pytest.Config], _Plugin]) -> _Plugin:
    """Return the run's plugin of this name, which is made and registered on first use."""
    if not config.pluginmanager.has_plugin(name):
        config.pluginmanager.register(make(config), name)
    return cast(_Plugin, config.pluginmanager.get_plugin(name))


def restart_if_misled(config: pytest.Config) -> int | None:
    """Return the exit code of a run with `--flag=FILE` for `--flag FILE`, or None if this run may go on.

    pytest picks its root folder before it knows a plugin's options, and takes their values for paths to test. Another
    root renames the tests and loses the ini file.
    """
    given, joined = config.invocation_params, list[str]()
    for argument in map(str, given.args):
        joined.append(f"{joined.pop()}={argument}" if joined and joined[-1] in PATH_FLAGS else argument)
    if len(joined) == len(given.args) or hasattr(config, "workerinput") or private.has_right_root(config):
        return None
    return pytest.main(joined, given.plugins)


def ini_folder(config: pytest.Config) -> Path:
    return config.inipath.parent if config.inipath else config.invocation_params.dir


def path_setting(config: pytest.Config, name: str) -> str | None:
    """Return the absolute path that the option, or else the ini key, of this name gives."""
    if option := config.getoption(name, None):
        return os.path.join(config.invocation_params.dir, os.path.expanduser(option))
    with contextlib.suppress(ValueError):  # There is no such key.
        if key := config.getini(name):
            return os.path.join(ini_folder(config), os.path.expanduser(key))
    return None


def dxc_library(config: pytest.Config) -> str | None:
    if (config.getoption("dxc_library") or config.getini("dxc_library")) == "demo":
        return "demo"
    return path_setting(config, "dxc_library") or os.environ.get("DXC_LIBRARY") or None


def site_configs(config: pytest.Config) -> list[Path]:
    named = [config.invocation_params.dir / name for name in config.option.lit_site_config]
    return named or config.getini("lit_site_configs")


def argument_path(config: pytest.Config, argument: str) -> Path:
    """Return the file or folder that an argument such as `a.test::name` names."""
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def has_lit_config(folder: Path) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in CONFIG_NAMES)


def may_have_run_lines(path: Path) -> bool:
    """A guess that imports nothing. A file in UTF-16 counts too, so that its test can say why it does not run."""
    import mmap

    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            return text.find(b"RUN:") >= 0 or text.find(b"R\0U\0N\0:") >= 0
    except ValueError:  # It is empty.
        return False
    except OSError:
        return True  # Its test tells the cause.
