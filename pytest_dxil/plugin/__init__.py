"""The plugin's entry. It loads in every pytest run, so it imports the rest only when a run has a use for it."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.plugin import fixtures, hookspecs, options, private
from pytest_dxil.plugin.fixtures import _dxil_caller, dxc, dxil_db, filecheck, llvm, spirv  # noqa: F401


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)
    private.spare_from_rewriting(pluginmanager)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This is before any feature can be loaded, and footprints must have what the conftests read."""
    given = early_config.known_args_namespace
    if given.lit_affected or given.lit_covering or given.lit_footprints or given.lit_watch:
        from pytest_dxil.features.affected import startup

        startup.log = startup.log or startup.StartupLog(keeps_all=given.lit_watch)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if (exit_code := options.restart_if_misled(config)) is not None:
        return exit_code
    if config.option.lit_watch and not config.pluginmanager.has_plugin("pytest_dxil.plugin.watch"):
        from pytest_dxil.plugin.watch import watch

        return watch(config)
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "lit: a test of a lit suite, or a file with RUN lines")
    config.addinivalue_line("markers", "dxil_ops(*names_or_opcodes, where=None): the operations that dxil_op takes")
    options.load_plugins(config)
    for name in options.features_asked_for(config):
        from pytest_dxil.plugin.carried import Carried

        config.stash[options.FEATURES].append(carried := Carried(config, name))
        config.pluginmanager.register(carried, f"dxil-features.{name}")


def pytest_report_header(config: pytest.Config) -> list[str]:
    if not options.dxc_library(config):
        return []
    from pytest_dxil.plugin.runtime import runtime_of

    return [runtime_of(config).dxc.describe(None)]


@pytest.hookimpl(optionalhook=True, trylast=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: Sequence[Any]) -> None:
    if any(spec.chdir or not spec.popen for spec in specs):
        from pytest_dxil.plugin.private.xdist import pass_paths_to_remote_workers

        pass_paths_to_remote_workers(config)
    elif not config.pluginmanager.has_plugin(options.LIT_COMMAND):
        paths = [options.argument_path(config, argument) for argument in config.args]
        if _are_in_a_suite(paths) or options.site_configs(config):
            from pytest_dxil.plugin.workers import fork_with_suites

            fork_with_suites(config, specs, paths)


def _are_in_a_suite(paths: Sequence[Path]) -> bool:
    return any(map(options.has_lit_config, {folder for path in paths for folder in (path, *path.parents)}))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    from pytest_dxil.plugin.workers import Controller

    Controller.of(node.config).attach(node)


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    config = session.config
    if not config.pluginmanager.has_plugin("dsession"):
        paths = [options.argument_path(config, argument) for argument in config.args]
        if _are_in_a_suite(paths):
            from pytest_dxil.plugin.collect.selection import drop_nested_arguments, redirect_arguments

            redirect_arguments(config, paths)
            drop_nested_arguments(config)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    config = parent.config
    folders = (path, *path.parents) if parent is parent.session else (path,)
    is_suite = any(map(options.has_lit_config, folders))
    if not (is_suite or options.site_configs(config) or config.getini("hlsl_filecheck_paths")):
        return None
    from pytest_dxil.plugin.collect.directories import directory_for

    with _no_traceback():
        return directory_for(path, parent, is_suite)


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
    nodes = yield
    config = parent.config
    if file_path.name.endswith(tuple(config.getini("lit_suffixes"))) and options.may_have_run_lines(file_path):
        from pytest_dxil.plugin.collect.folders import item_without_config

        with _no_traceback():
            item = item_without_config(file_path, parent)
        if item:
            nodes = [node for node in nodes if not isinstance(node, pytest.Module)] + [item]
    if any(type(node) is pytest.Module for node in nodes) and not parent.session.isinitpath(file_path):
        from pytest_dxil.plugin.collect.helper_scripts import is_helper_script

        if is_helper_script(file_path, parent):
            nodes = [node for node in nodes if not isinstance(node, pytest.Module)]
    if config.stash[options.EXTRA_ITEMS]:
        from pytest_dxil.plugin.items import extra_nodes

        nodes = nodes + extra_nodes(parent, str(file_path))
    return nodes


@contextlib.contextmanager
def _no_traceback() -> Iterator[None]:
    """Inside a collector, pytest would show a bad setting as a crash."""
    try:
        yield
    except pytest.UsageError as error:
        raise pytest.Collector.CollectError(str(error)) from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "dxil_op" in metafunc.fixturenames:
        fixtures.parametrize_operations(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[fixtures.RUNNING_TEST] = item
