"""The `dxil_db` fixture, and the `dxil_op` argument that runs a test once for each operation."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import pytest

from pytest_dxil.dxil import Database, Operation, load
from pytest_dxil.errors import InputError
from pytest_dxil.plugin.options import path_setting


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
    try:
        return load(path_setting(config, "dxc_source"))
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
