"""The text of a failed item, with the command that runs it again."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING

import pytest

from pytest_dxil.plugin.options import path_setting
from pytest_dxil.report import failure
from pytest_dxil.report.text import to_text
from pytest_dxil.transcript import Transcript

if TYPE_CHECKING:
    from pytest_dxil.plugin.run.items import LitItem

_OPTIONS_THAT_MATTER = (
    "lit_param",
    "lit_path",
    "lit_site_config",
    "lit_timeout",
    "lit_spawn",
    "lit_verify",
    "dxc_library",
    "dxil_libllvm",
)


def failure_of(item: LitItem, transcript: Transcript) -> tuple[str, int, str, list[str]]:
    """Return the file and line to look at, a one-line message, and the lines to show."""
    config = item.config
    described = failure.describe(transcript, path_setting(config, "dxc_source"))
    log = [*failure.whole_log(transcript), ""] if config.get_verbosity() > 0 else []
    lines = [*log, *described.details, "", f"to reproduce: {_command(config, item.argument)}"]
    return described.path, described.line, to_text(os.fsencode(described.message)), lines


def _command(config: pytest.Config, argument: str) -> str:
    here = str(config.invocation_params.dir)
    words = ["pytest", os.path.relpath(argument, here) if argument[:2] == here[:2] or os.sep == "/" else argument]
    if words[1].startswith(("-", "@")):
        words[1] = os.path.join(".", words[1])
    for name in _OPTIONS_THAT_MATTER:
        flag, given = f"--{name.replace('_', '-')}", config.getoption(name)
        if given is True:
            words.append(flag)
        elif given is not None and given is not False:
            words += [f"{flag}={value}" for value in (given if isinstance(given, list) else [given])]
    words += [f"-c{config.option.inifilename}"] if config.option.inifilename else []
    words += [
        f"-o{setting}" for setting in config.option.override_ini or () if setting.startswith(("lit", "dx", "hlsl"))
    ]
    return to_text(os.fsencode(shlex.join(words)), None)
