"""A test's commands and output, cut to a size that report files and their readers can bear."""

from __future__ import annotations

from pytest_dxil.report.failure import whole_log
from pytest_dxil.transcript import Transcript

MAX_LOG_CHARACTERS = 1 << 18


def bounded_log(transcript: Transcript) -> str:
    log, half = "\n".join(whole_log(transcript)), MAX_LOG_CHARACTERS // 2
    if len(log) <= MAX_LOG_CHARACTERS:
        return log
    return f"{log[:half]}\n[{len(log) - 2 * half} more characters]\n{log[-half:]}"
