"""Chooses between the shipped data and a checkout's own database."""

from __future__ import annotations

import functools
import os
from pathlib import Path

import msgspec

from pytest_dxil.dxil.model import Database

SHIPPED = Path(__file__).with_name("shipped.json")


def load(dxc_source: str | os.PathLike[str] | None = None) -> Database:
    """Return the database of the checkout `dxc_source`, else of HLSL_SRC_DIR, else the shipped one."""
    return _load(named_checkout(dxc_source))


def read_shipped(path: Path = SHIPPED) -> Database:
    return msgspec.json.decode(path.read_bytes(), type=Database)


def named_checkout(dxc_source: str | os.PathLike[str] | None) -> str | None:
    source = dxc_source or os.environ.get("HLSL_SRC_DIR")
    return os.path.abspath(os.path.expanduser(source)) if source else None


@functools.cache
def _load(tree: str | None) -> Database:
    if tree is None:
        return read_shipped()
    from pytest_dxil.dxil import checkout

    return checkout.run_apart(checkout.read, tree, blame=checkout.entry_module(tree))
