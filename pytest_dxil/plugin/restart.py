"""Keeps a flag such as `--dxc-library FILE` from moving pytest's root folder, which renames tests and loses the ini.

pytest picks that folder before it knows a plugin's options, and takes their values for paths to test.
"""

from __future__ import annotations

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.options import PATH_FLAGS


def restart_if_misled(config: pytest.Config) -> int | None:
    """Return the exit code of a run with `--flag=FILE` for `--flag FILE`, or None if this run may go on."""
    given, joined = config.invocation_params, list[str]()
    for argument in map(str, given.args):
        joined.append(f"{joined.pop()}={argument}" if joined and joined[-1] in PATH_FLAGS else argument)
    if len(joined) == len(given.args) or hasattr(config, "workerinput") or private.has_right_root(config):
        return None
    return pytest.main(joined, given.plugins)
