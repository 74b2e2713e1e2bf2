"""The public fixtures. Each imports its subject on first use."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

import pytest


def _made_by(module: str, request: pytest.FixtureRequest) -> Iterator[Any]:
    yield from importlib.import_module(f"pytest_dxil.plugin.{module}").make(request)


@pytest.fixture
def filecheck(request: pytest.FixtureRequest) -> Iterator[Any]:
    """`filecheck(output, checks)` fails the test unless the output matches the CHECK lines."""
    yield from _made_by("filecheck_fixture", request)


@pytest.fixture
def dxc(request: pytest.FixtureRequest) -> Iterator[Any]:
    """Compiles HLSL, runs DXC's passes, and pauses before one."""
    yield from _made_by("dxc_fixture", request)


@pytest.fixture
def llvm(request: pytest.FixtureRequest) -> Iterator[Any]:
    """Parses LLVM IR into modules, and runs pass pipelines on them."""
    yield from _made_by("llvm_fixture", request)


@pytest.fixture
def spirv(request: pytest.FixtureRequest) -> Iterator[Any]:
    """Builds, assembles, validates and dumps SPIR-V."""
    yield from _made_by("spirv_fixture", request)


@pytest.fixture(scope="session")
def dxil_db(request: pytest.FixtureRequest) -> Iterator[Any]:
    """The database of DXIL's operations, passes and rules."""
    yield from _made_by("db_fixture", request)
