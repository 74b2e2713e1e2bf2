"""`-v` with `-rP` or `-rA`: shows the commands of a passing test, and what its FileCheck read."""

from __future__ import annotations

from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.plugin.run.items import LitItem
from pytest_dxil.report.failure import whole_log
from pytest_dxil.report.text import printable
from pytest_dxil.transcript import Transcript, Verdict


class PassedLog(Feature):
    reads_output = True

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS):
            item.add_report_section("call", "commands", printable("\n".join(whole_log(transcript))))
        return transcript


FEATURE = PassedLog
