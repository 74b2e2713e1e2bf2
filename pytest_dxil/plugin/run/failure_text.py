"""The text of a failed item, with the command that runs it again."""

from __future__ import annotations

import os

import pytest

from pytest_dxil.report import failure
from pytest_dxil.report.result import Result
from pytest_dxil.report.text import printable, to_text
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Transcript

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


def failure_lines(config: pytest.Config, result: Result, transcript: Transcript, argument: str) -> list[str]:
    log = [*map(printable, failure.whole_log(transcript)), ""] if config.get_verbosity() > 0 else []
    return [*log, *result.text.split("\n"), "", f"to reproduce: {_command(config, argument)}"]


def _command(config: pytest.Config, argument: str) -> str:
    here = str(config.invocation_params.dir)
    is_reachable = os.path.splitdrive(argument)[0].lower() == os.path.splitdrive(here)[0].lower()
    words = ["pytest", os.path.relpath(argument, here) if is_reachable else argument]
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
    return to_text(os.fsencode(to_paste(words)), None)
