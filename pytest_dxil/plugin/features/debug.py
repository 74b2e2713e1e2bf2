"""`--lit-debug`: runs the command that failed a test again, under gdb or lldb."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.trace import debugger
from pytest_dxil.plugin.run.again import dxc_session, has_failed_command, with_pipes
from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.plugin.run.items import LitItem
from pytest_dxil.report.conclusion import conclude
from pytest_dxil.report.text import to_text
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Transcript


class Debug(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        if config.getoption("tx", None):
            raise pytest.UsageError("--lit-debug needs the terminal, which xdist's workers do not have: add -n0")
        try:
            self._debugger = debugger.find_debugger(config.option.lit_debugger)
        except InputError as error:
            raise pytest.UsageError(f"--lit-debug: {error}") from None

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if has_failed_command(transcript):
            try:
                target = debugger.target_of(with_pipes(item, transcript), lambda: dxc_session(item))
                with self._terminal():
                    print(f"\n{conclude(item.nodeid, transcript).text}\n")
                    print(f"Debugging: {to_text(os.fsencode(to_paste(target.argv)), None)}")
                    debugger.debug(self._debugger, target)
            except (InputError, OSError) as error:
                transcript.findings += (f"not debugged: {error}",)
        return transcript

    @contextlib.contextmanager
    def _terminal(self) -> Iterator[None]:
        capture = self.config.pluginmanager.getplugin("capturemanager")
        if capture:
            capture.suspend(in_=True)
        try:
            yield
        finally:
            if capture:
                capture.resume()


FEATURE = Debug
