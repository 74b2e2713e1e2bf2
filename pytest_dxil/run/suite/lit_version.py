"""Sees to it that `lit` is the release that our patches and our calls into it were written for."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from typing import Any

from pytest_dxil.errors import InputError

_OLDEST, _TOO_NEW = (23, 1), (24,)


def import_known_lit() -> None:
    """A build tree's `llvm-lit` puts the tree's own lit first on `sys.path`. Then take the one installed with us."""
    first: Any = importlib.import_module("lit")
    if _is_known(first):
        return
    for folder in sys.path:
        spec = importlib.machinery.PathFinder.find_spec("lit", [folder])
        if spec and spec.loader:
            spec.loader.exec_module(other := importlib.util.module_from_spec(spec))
            if _is_known(other):
                for name in [name for name in sys.modules if name.partition(".")[0] == "lit"]:
                    del sys.modules[name]
                sys.modules["lit"] = other
                return
    found = f"lit {getattr(first, '__version__', 'of no version')}, in {first.__path__[0]}"
    raise InputError(f"pytest-dxil needs lit 23.1 or a later 23, and found {found}: pip install 'lit>=23.1,<24'")


def _is_known(lit: Any) -> bool:
    return _OLDEST <= tuple(getattr(lit, "__versioninfo__", ())) < _TOO_NEW
