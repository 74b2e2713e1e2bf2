"""The workflow commands with which GitHub Actions shows a failure beside its line."""

from __future__ import annotations

import os

from pytest_dxil.report.result import Result, path_within

_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_MAX_MESSAGE_CHARACTERS = 4000


def annotation(failure: Result) -> str:
    path = path_within(os.environ.get("GITHUB_WORKSPACE") or os.getcwd(), failure.path)
    file, title = path.translate(_PROPERTY), failure.name.translate(_PROPERTY)
    message = (failure.text or failure.reason)[:_MAX_MESSAGE_CHARACTERS].translate(_MESSAGE)
    return f"::error file={file},line={max(failure.line, 1)},title={title}::{message}"


def pause_commands() -> tuple[str, str]:
    """Return the lines to print around a tool's output, which GitHub would otherwise search for commands."""
    token = os.urandom(16).hex()
    return f"::stop-commands::{token}", f"::{token}::"
