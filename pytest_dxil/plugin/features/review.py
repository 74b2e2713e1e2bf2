"""`--lit-review`, and the list of tests that an update leaves for it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Generator

import pytest

from pytest_dxil.features.update.judgement import Judgement
from pytest_dxil.features.update.review import Review
from pytest_dxil.plugin.run.changes import printable, shown
from pytest_dxil.plugin.run.feature import Feature, notes_of

_WAITING = "dxil/review"


class Reviewing(Feature):
    """Only the names of tests are kept between runs. A stored edit would go stale with the next build."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._judgements: dict[str, Judgement] = {}
        self._ran: set[str] = set()
        self._failed: set[str] = set()
        stored = config.cache.get(_WAITING, []) if hasattr(config, "cache") else []
        self._waiting = set(map(str, stored)) if isinstance(stored, list) else set()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        option = self.config.option
        waiting = [item for item in items if item.nodeid in self._waiting]
        if waiting and option.lit_review and not (option.lit_update or option.lit_regenerate):
            self.config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in self._waiting])
            items[:] = waiting

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid in self._waiting:
            self._ran.add(report.nodeid)
        if report.failed:
            self._failed.add(report.nodeid)
        if stored := notes_of(report).get("judgement"):
            self._judgements[report.nodeid] = Judgement.from_json(stored)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """It asks last of all, below the summary, and in the controller, which has the terminal."""
        yield
        if hasattr(self.config, "workerinput"):
            return
        left = set(self._judgements)
        if left and self.config.option.lit_review and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            review = self._review()
            left -= {each.test for each in (*review.accepted, *review.rejected)}
            is_mended = self._failed <= {each.test for each in review.accepted}
            if is_mended and session.exitstatus == pytest.ExitCode.TESTS_FAILED and not session.shouldfail:
                session.exitstatus = pytest.ExitCode.OK
        waiting = self._waiting - self._ran | left
        if waiting != self._waiting and hasattr(self.config, "cache"):
            self.config.cache.set(_WAITING, sorted(waiting))

    def _review(self) -> Review:
        writer, capture = self.config.get_terminal_writer(), self.config.pluginmanager.getplugin("capturemanager")

        def say(line: str) -> None:
            is_sign = not line.startswith(("--- ", "+++ "))
            red, green = (is_sign and line.startswith(sign) for sign in "-+")
            writer.line(printable(line), red=red, green=green, yellow=line.startswith(("why:", "not written:")))

        def ask(question: str) -> str:
            writer.write(question, bold=True, flush=True)
            answer = sys.stdin.buffer.readline().decode(errors="replace") if sys.stdin else ""
            if not (answer and sys.stdin.isatty()):
                writer.line(answer.strip())
            return answer

        if capture:
            capture.suspend_global_capture(in_=True)
        review = Review(say, ask, functools.partial(shown, self.config))
        try:
            review.go_through([self._judgements[test] for test in sorted(self._judgements)])
        except KeyboardInterrupt:
            writer.line()
        accepted, rejected = len(review.accepted), len(review.rejected)
        writer.sep("=", f"{accepted} accepted, {rejected} rejected, {len(self._judgements) - accepted - rejected} left")
        return review


FEATURE = Reviewing
