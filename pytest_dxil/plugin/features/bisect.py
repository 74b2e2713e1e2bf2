"""`--lit-bisect`: adds to each failure of a compiler the pass that is behind it."""

from __future__ import annotations

import os

from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.bisecting.guilt import guilty_pass
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.plugin.run.again import dxc_session, has_failed_command, with_pipes
from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.plugin.run.items import LitItem, ScriptItem
from pytest_dxil.report.text import to_text
from pytest_dxil.transcript import Transcript, Verdict

_SECONDS = 60.0
"""For each run of a compiler, unless the test timed out sooner."""
_WIDTH = 400


class Bisect(Feature):
    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if has_failed_command(transcript):
            try:
                seconds = self._seconds(item, transcript)
                finding = guilty_pass(with_pipes(item, transcript), lambda: dxc_session(item), seconds)
            except (InputError, LimitExceeded) as error:
                cause = error.cause if isinstance(error, InputError) else str(error)
                finding = "no pass is named: " + " ".join(cause.split("\n")[:2])
            transcript.findings += (f"bisect: {to_text(os.fsencode(finding), _WIDTH)}",)
        return transcript

    def _seconds(self, item: LitItem, transcript: Transcript) -> float:
        limit: float = self.config.option.lit_timeout or 0
        if isinstance(item, ScriptItem):
            limit = item.home.runtime.runner.timeout_of(item.folder.config)
        return limit if limit and transcript.verdict is Verdict.TIMEOUT else max(limit, _SECONDS)


FEATURE = Bisect
