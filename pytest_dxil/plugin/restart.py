"""Keeps `--lit-timings FILE` from moving pytest's root folder, and so renaming every test, once FILE exists.

pytest picks that folder before it knows a plugin's options, and takes their values for paths to test.
"""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.config.findpaths import determine_setup

_FLAGS = ("--lit-timings", "--lit-results")


def restart_if_misled(config: pytest.Config) -> int | None:
    """Return the exit code of a run with `--flag=FILE` for `--flag FILE`, or None if this run may go on."""
    given, joined = config.invocation_params, list[str]()
    for argument in map(str, given.args):
        joined.append(f"{joined.pop()}={argument}" if joined and joined[-1] in _FLAGS else argument)
    if len(joined) == len(given.args) or hasattr(config, "workerinput"):
        return None
    since_9: dict[str, Any] = {"override_ini": None} if int(pytest.version_tuple[0]) >= 9 else {}
    root, ini, *_ = determine_setup(
        inifile=config.option.inifilename,
        args=config.option.file_or_dir,
        rootdir_cmd_arg=config.option.rootdir or None,
        invocation_dir=given.dir,
        **since_9,
    )
    return None if (root, ini) == (config.rootpath, config.inipath) else pytest.main(joined, given.plugins)
