"""Takes a test from its file to a transcript, with a private copy of lit that `setup.py` brings along."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys

from pytest_dxil.errors import InputError

_PRIVATE_LIT = os.path.join(os.path.dirname(__file__), "private-lit", "lit", "__init__.py")


@functools.cache
def import_private_lit() -> None:
    """Make `lit` mean our copy in this process, whichever release the project has installed or checked out."""
    spec = importlib.util.spec_from_file_location("lit", _PRIVATE_LIT)
    if not (spec and spec.loader and os.path.exists(_PRIVATE_LIT)):
        raise InputError("this copy of pytest-dxil lacks its private lit: install it again with pip")
    spec.loader.exec_module(private := importlib.util.module_from_spec(spec))
    if getattr(sys.modules.get("lit"), "__version__", None) == private.__version__:
        return  # A conftest has imported the same release, and may have built on its classes.
    for name in [name for name in sys.modules if name.partition(".")[0] == "lit"]:
        del sys.modules[name]
    sys.modules["lit"] = private
