"""What a feature needs in order to start the commands of a failed test by itself."""

from __future__ import annotations

from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.plugin.run.items import HarnessItem, LitItem, ScriptItem
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Transcript, Verdict


def has_failed_command(transcript: Transcript) -> bool:
    return transcript.verdict in (Verdict.FAIL, Verdict.TIMEOUT) and bool(transcript.steps) and not transcript.error


def with_pipes(item: LitItem, transcript: Transcript) -> Transcript:
    """Return a run in which each step has all that it sent down its pipe. The first run, which gives the verdict,
    cannot record that: its processes run side by side, as under lit."""
    if not isinstance(item, ScriptItem) or not any(step.piped for step in transcript.steps):
        return transcript
    again = item.run(Variant(record=True))
    if not has_failed_command(again):
        raise InputError(again.error.cause if again.error else "the test does not fail when it is run again")
    return again


def dxc_session(item: LitItem) -> Session:
    config = item.home.dxc_config if isinstance(item, HarnessItem) else item.folder.config
    return item.home.runtime.dxc.session(config)
