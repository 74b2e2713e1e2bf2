"""`--lit-update` and `--lit-update-diff`."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from pytest_dxil.files import write_atomically
from pytest_dxil.plugin.feature import Feature


def apply_change(item: pytest.Item, path: str | os.PathLike[str], new_bytes: bytes) -> bool:
    """Write a file and list it in the summary. Under --lit-update-diff, record the patch instead and return False."""
    if item.config.getoption("lit_update_diff"):
        return False
    write_atomically(Path(path), new_bytes)
    return True


class Update(Feature):
    pass


FEATURE = Update
