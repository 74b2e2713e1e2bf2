"""The `dxil_db` fixture, and the `dxil_op` argument that runs a test once for each operation."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_dxil.errors import InputError

if TYPE_CHECKING:
    from pytest_dxil.dxil import Database, Operation


def ini_folder(config: pytest.Config) -> Path:
    return config.inipath.parent if config.inipath else config.invocation_params.dir


def dxc_source(config: pytest.Config) -> str | None:
    """Return the checkout that the option or the ini key names. With None, the database tries HLSL_SRC_DIR."""
    if option := config.getoption("dxc_source"):
        return os.path.join(config.invocation_params.dir, os.path.expanduser(option))
    if key := config.getini("dxc_source"):
        return os.path.join(ini_folder(config), os.path.expanduser(key))
    return None


def make(request: pytest.FixtureRequest) -> Iterator[Database]:
    yield _database(request.config)


def parametrize(metafunc: pytest.Metafunc) -> None:
    for own in metafunc.definition.iter_markers("parametrize"):
        names = own.args[0] if own.args else own.kwargs["argnames"]
        if "dxil_op" in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return
    marker = metafunc.definition.get_closest_marker("dxil_ops") or pytest.mark.dxil_ops.mark
    try:
        operations = _choose(_database(metafunc.config), *marker.args, **marker.kwargs)
    except InputError as error:
        raise pytest.fail.Exception(f"{metafunc.definition.nodeid}: {error}", pytrace=False) from None
    metafunc.parametrize("dxil_op", operations, ids=[operation.name for operation in operations])


def _choose(
    database: Database, *keys: int | str, where: Callable[[Operation], object] | None = None
) -> list[Operation]:
    named = [database.operation(key) for key in keys] or [each for each in database.operations if not each.reserved]
    chosen = [operation for operation in named if where is None or where(operation)]
    if not chosen:  # pytest would skip the test, which is easy to miss.
        raise InputError("dxil_ops chooses no operation")
    return chosen


def _database(config: pytest.Config) -> Database:
    from pytest_dxil.dxil import load

    try:
        return load(dxc_source(config))
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
