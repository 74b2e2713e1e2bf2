"""What the tests of one pytest process share: suites, tools and a scratch folder. Each is made on first use."""

from __future__ import annotations

import functools
import math
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.command import Command, Tool
from pytest_dxil.errors import InputError
from pytest_dxil.files import Scratch
from pytest_dxil.plugin import options
from pytest_dxil.process import cores
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.report.text import shown_path
from pytest_dxil.run.tools.builtin import DXC_NAMES, BuiltinTools
from pytest_dxil.run.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from pytest_dxil.run.suite.discovery import Suites
    from pytest_dxil.run.suite.dxc_tree.plain_checkout import NamedLibrary
    from pytest_dxil.run.suite.runner import Runner
    from pytest_dxil.run.tools.dxc import DxcTools
    from pytest_dxil.run.tools.dxil_opt import LlvmTools

_RUNTIME = pytest.StashKey["Runtime"]()
INHERITED_SUITES: list[tuple[Suites, list[str], str]] = []
"""In a fork of the controller: what that has loaded, with the `sys.path` and the folder that the configs left."""


def runtime_of(config: pytest.Config) -> Runtime:
    if _RUNTIME not in config.stash:
        runtime = config.stash[_RUNTIME] = Runtime(config)
        config.add_cleanup(runtime.close)
        config.pluginmanager.register(_OwnHooks(runtime), "dxil-tools")
    return config.stash[_RUNTIME]


class Runtime:
    def __init__(self, config: pytest.Config) -> None:
        self.is_worker = hasattr(config, "workerinput")
        given = getattr(config, "workerinput", {})
        if (number := given.get("workerid", "").removeprefix("gw")).isdecimal():
            cores.take(int(number), given.get("workercount", 0))
        self.tools = BuiltinTools(
            options.dxc_library(config), options.path_setting(config, "dxil_libllvm"), self._passes
        )
        self.launcher = Launcher(
            warm=not config.option.lit_spawn,
            is_worker=self.is_worker,
            preload=config.getini("lit_preload"),
            shared_folder=lambda: self.shared_folder,
        )
        self.scratch = Scratch()
        self._stand_ins: dict[Any, str] = {}
        self._other_dxcs: dict[str, DxcTools] = {}
        self.config = config
        reported = config.getoption("reportchars", "")
        self.logs_passes = config.getoption("verbose", 0) > 0 and ("P" in reported or "A" in reported)
        """Whether a test that passes is shown with its commands."""
        self.routes: Counter[str] = Counter()
        """How many commands ran in each way."""
        self.declined: dict[str, str] = {}
        self.environment = dict(os.environ)
        """As it was before any fixture ran."""
        self.dxc_users: dict[Any, None] = {}
        """The lit configs whose tests may run DXC. None stands for tests that have no config."""
        self.searched: list[Path] = []
        """The suites, and the folders of the command line, in which the user expects tests."""
        self.with_tests: set[Path] = set()
        self.hooks_by_folder: dict[Path, Any] = {}
        self._toolboxes: dict[tuple[Any, bool, str | None], Toolbox] = {}

    @property
    def dxc(self) -> DxcTools:
        return self.tools.dxc

    @property
    def llvm(self) -> LlvmTools:
        return self.tools.llvm

    @functools.cached_property
    def suites(self) -> Suites:
        if not INHERITED_SUITES:
            return self.new_suites()
        suites, search_path, folder = INHERITED_SUITES.pop()
        sys.path[:] = dict.fromkeys([*search_path, *sys.path])  # xdist has put back the path that pytest began with.
        os.chdir(folder)
        suites.settings.shared_folder = self.shared_folder
        return suites

    def new_suites(self) -> Suites:
        """Load the site configs that the options name."""
        try:
            from pytest_dxil.run.suite.discovery import Suites
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        option = self.config.option
        paths = [os.path.join(self.config.invocation_params.dir, path) for path in option.lit_path]
        params = {name: value for name, _, value in (param.partition("=") for param in option.lit_param)}
        timeout = None if option.lit_timeout is None else math.ceil(option.lit_timeout)
        suites = Suites(paths, params, timeout, self._named_library())
        suites.settings.update_tests = options.is_updating(self.config)  # Configs add their updaters only then.
        suites.settings.shared_folder = self.shared_folder if self.is_worker else None
        for path in options.site_configs(self.config):
            try:
                suites.use_site_config(str(path))
            except InputError as error:
                raise pytest.UsageError(str(error)) from None
        return suites

    @property
    def warnings(self) -> list[str]:
        holding = {folder for path in self.with_tests for folder in (path, *path.parents)}
        empty = [f"{shown_path(str(path))} contained no tests" for path in self.searched if path not in holding]
        return (self.suites.settings.warnings if "suites" in vars(self) else []) + empty

    @functools.cached_property
    def runner(self) -> Runner:
        self.launcher.prepare()
        from pytest_dxil.run.suite.runner import Runner

        return Runner(self.suites, self.scratch, self.shared_folder, self.config.option.lit_timeout)

    @functools.cached_property
    def shared_folder(self) -> str:
        """The controller's scratch folder. A worker on another machine has only its own."""
        shared: str = getattr(self.config, "workerinput", {}).get("lit_shared_folder", "")
        return shared if os.path.isdir(shared) else self.scratch.path()

    def dxc_of(self, library: str | None) -> DxcTools:
        """Return the tools of another library than the run's, or for None the run's own."""
        from pytest_dxil.run.tools.dxc import DxcTools

        if library and library not in self._other_dxcs:
            self._other_dxcs[library] = DxcTools(library)
        return self._other_dxcs[library] if library else self.dxc

    def toolbox(self, hooks: Any, spawn_all: bool = False, dxc_library: str | None = None) -> Toolbox:
        """`hooks` is an item's `ihook`. `dxc_library` takes the place of the run's."""
        if (key := (hooks, spawn_all, dxc_library)) not in self._toolboxes:
            ask = hooks.pytest_lit_find_tool
            find = ask if len(ask.get_hookimpls()) > 1 else self.tools.find

            def find_in_other(command: Command) -> Tool | None:
                return self.dxc_of(dxc_library).find(command) if command.name in DXC_NAMES else find(command=command)

            self._toolboxes[key] = Toolbox(
                launcher=self.launcher,
                find_tool=find_in_other if dxc_library else find,
                stand_ins=functools.partial(self._stand_ins_for, dxc_library or self.tools.dxc_library),
                pass_variables=lambda: self.llvm.environment(),
                declined={} if dxc_library else self.declined,
                spawn_all=spawn_all or self.config.option.lit_spawn,
                spawn_tools=frozenset(self.config.getini("lit_spawn_tools")),
            )
        return self._toolboxes[key]

    def forget_hooks(self) -> None:
        self.hooks_by_folder.clear()
        self._toolboxes.clear()

    def close(self) -> None:
        self.tools.close()
        for other in self._other_dxcs.values():
            other.close()
        self.launcher.close()
        self.scratch.close()

    def _named_library(self) -> NamedLibrary | None:
        from pytest_dxil.run.suite.dxc_tree.plain_checkout import NamedLibrary

        def new_folder() -> str:
            return os.path.realpath(tempfile.mkdtemp(prefix="build-", dir=self.scratch.path()))

        return NamedLibrary(lambda: self.dxc.abilities(), new_folder) if self.tools.dxc_library else None

    def _passes(self) -> list[Any]:
        return [each for answer in self.config.hook.pytest_dxil_passes() for each in answer]

    def _stand_ins_for(self, dxc_library: str | None, config: Any) -> str:
        from pytest_dxil.run.tools.stand_ins import write_stand_ins

        if (key := (dxc_library, config)) not in self._stand_ins or not os.path.exists(f"{self._stand_ins[key]}/not"):
            folder = tempfile.mkdtemp(prefix="tools-", dir=self.scratch.path())
            write_stand_ins(folder, config, dxc_library)
            self._stand_ins[key] = folder
        return self._stand_ins[key]


class _OwnHooks:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @pytest.hookimpl(trylast=True)
    def pytest_lit_find_tool(self, command: Command) -> Tool | None:
        return self._runtime.tools.find(command)

    def pytest_dxil_passes(self) -> Iterable[Any]:
        from pytest_dxil.llvm.passes import BUILT_IN

        return BUILT_IN

    def pytest_plugin_registered(self) -> None:
        self._runtime.forget_hooks()
