"""Chooses between the shipped data and a checkout's own database."""

from __future__ import annotations

import functools
import os

from pytest_dxil.dxil import shipped
from pytest_dxil.dxil.model import Database


def load(dxc_source: str | os.PathLike[str] | None = None) -> Database:
    """Return the database of the checkout `dxc_source`, else of HLSL_SRC_DIR, else the shipped one."""
    return _load(named_checkout(dxc_source))


def named_checkout(dxc_source: str | os.PathLike[str] | None) -> str | None:
    source = dxc_source or os.environ.get("HLSL_SRC_DIR")
    return os.path.abspath(os.path.expanduser(source)) if source else None


@functools.cache
def _load(tree: str | None) -> Database:
    if tree is None:
        return shipped.read()
    from pytest_dxil.dxil import checkout

    return checkout.run_apart(checkout.read, tree, blame=checkout.entry_module(tree))
