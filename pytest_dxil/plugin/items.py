"""The pytest items for RUN-line tests, and how a transcript becomes a pytest outcome."""

from __future__ import annotations

import copy
import functools
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.plugin import private
from pytest_dxil.plugin.options import EXTRA_ITEMS, FEATURES, path_setting
from pytest_dxil.plugin.runtime import Runtime
from pytest_dxil.report.result import Result, conclude
from pytest_dxil.report.text import one_line, printable
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.system.frames import with_room
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Transcript, Verdict

if TYPE_CHECKING:
    from pytest_dxil.run.suite.discovery import Folder
    from pytest_dxil.run.suite.run_lines import Outline

_MARK = pytest.mark.lit.mark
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


class TestFailed(Exception):
    """Carries the lines of a failure to `repr_failure`."""

    __test__ = False

    def __init__(self, result: Result, lines: list[str]) -> None:
        super().__init__(f"{result.reason}\n{result.text}")  # What `--only-rerun` searches.
        self.result, self.lines = result, lines


@dataclass(eq=False)
class Home:
    """What the items of one folder share."""

    runtime: Runtime
    path: Path
    argument: Path
    """What names the folder on pytest's command line. For a site config it is in the build tree."""
    folder: Folder | None = None
    id_suffix: str = ""
    """Tells apart the tests of two suites that have one source folder."""
    fixtures: Any = None
    dxc_config: Any = None
    """For HLSLFileCheck tests, the config of the lit suite around them, whose compiler they share."""

    @functools.cached_property
    def id_prefix(self) -> str:
        root = self.runtime.config.rootpath
        relative = os.path.relpath(self.path, root) if self.path.drive == root.drive else str(self.path)
        return "" if relative == "." else f"{relative.replace(os.sep, '/')}/"


class LitItem(pytest.Item):
    """A test that gives a transcript. Its `place` under its home gives its name."""

    expect_failure: bool | None = None
    """Overrides the test's XFAIL lines."""
    is_repeated = False
    """It is one of several items that run the same test."""
    is_unsupported: bool | None = None
    """Overrides its UNSUPPORTED lines."""
    stands_for_unlisted_tests = False
    """It reports why tests could not be listed, so no filter by name may drop it."""
    result: Result | None = None
    """Of the last run, unless that was a plain pass."""

    def __init__(self, *, name: str, parent: pytest.Collector, home: Home | None = None, **kwargs: Any) -> None:
        self.home: Home = home or parent.home  # type: ignore[attr-defined]
        if "path" not in kwargs:
            kwargs["path"] = self.home.path / name.partition("/")[0]
        kwargs.setdefault("nodeid", printable(f"{self.home.id_prefix}{name}{self.home.id_suffix}"))
        super().__init__(name=printable(name), parent=parent, **kwargs)
        self.place = name
        if self.config.option.keyword:  # So that -k takes a part of a path.
            self.extra_keyword_matches.add(self.nodeid)
        self.own_markers.append(_MARK)
        self.keywords[_MARK.name] = _MARK
        self.notes: dict[str, Any] = {}

    def run(self, variant: Variant = NORMAL) -> Transcript:
        """Run the test once more, with no word to pytest."""
        raise NotImplementedError

    @property
    def folder(self) -> Folder:
        assert self.home.folder
        return self.home.folder

    @property
    def lit_name(self) -> str:
        folder = self.home.folder
        if folder is None:
            return f"{self.config.rootpath.name} :: {self.nodeid}"
        return printable(f"{folder.suite.config.name} :: {'/'.join((*folder.parts, self.name))}")

    @property
    def argument(self) -> str:
        """What names this test on pytest's command line."""
        return str(self.home.argument.joinpath(*self.path.relative_to(self.home.path).parts[:1]))

    @property
    def runs_users_python(self) -> bool:
        """Whether a run may print or log, which only pytest's whole protocol captures."""
        return True

    @property
    def ihook(self) -> Any:
        by_folder, path = self.home.runtime.hooks_by_folder, self.home.path
        return by_folder.get(path) or by_folder.setdefault(path, self.session.gethookproxy(path))

    @property
    def location(self) -> tuple[str, int, str]:
        return self.nodeid.partition("::")[0], 0, self.lit_name

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.lit_name

    @property
    def fixturenames(self) -> list[str]:
        return list(self.fixture_info().names_closure)

    def setup(self) -> None:
        if self.fixture_info().names_closure:
            private.fill_fixtures(self, self.fixture_info())

    @with_room
    def runtest(self) -> None:
        self.result, self.notes = None, {}
        for feature in self.config.stash[FEATURES]:
            feature.before_run(self)
        transcript = self.run_or_explain()
        routes = self.home.runtime.routes
        for line in transcript.lines:
            for step in line.steps:
                routes[step.route.value] += 1
        for feature in self.config.stash[FEATURES]:
            transcript = feature.after_run(self, transcript)
        if self.home.runtime.logs_passes and transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS):
            self.add_report_section("call", "commands", "\n".join(_whole_log(transcript)))
        if transcript.verdict is not Verdict.PASS or transcript.seconds is not None:
            self._conclude(transcript)

    def run_or_explain(self) -> Transcript:
        if self.is_unsupported:
            return Transcript(str(self.path), Verdict.UNSUPPORTED, reason="LIT_UNSUPPORTED names it")
        try:
            return self.run(
                Variant(record=True) if any(each.records for each in self.config.stash[FEATURES]) else NORMAL
            )
        except OSError as error:  # Such as a temporary folder that is full.
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            return Transcript(str(self.path), Verdict.UNRESOLVED, error=InputError(cause, self.path))
        except UnicodeEncodeError as error:
            cause = f"the locale's encoding, {error.encoding}, lacks {error.object[error.start]!a}: set PYTHONUTF8=1"
            return Transcript(str(self.path), Verdict.UNRESOLVED, error=InputError(cause, self.path))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        failed = excinfo.value
        if isinstance(failed, TestFailed):
            return private.plain_failure(failed.result.path, failed.result.line, failed.result.reason, failed.lines)
        return super().repr_failure(excinfo, style)

    def environment_changes(self) -> dict[str, str | None]:
        """Return what fixtures did to the environment. None is a removal."""
        if not self.fixture_info().names_closure:
            return {}
        before, configured = self.home.runtime.environment, self.folder.config.environment
        changes: dict[str, str | None] = dict.fromkeys(before.keys() - os.environ.keys())
        for name, value in os.environ.items():
            if value != (old := before.get(name)) and name != "PYTEST_CURRENT_TEST":
                # A fixture that adds to PATH must not drop the folders that the config added.
                extends = old and name.endswith("PATH") and name in configured
                changes[name] = value.replace(old, configured[name], 1) if old and extends else value
        return changes

    def fixture_info(self) -> Any:
        if len(self.own_markers) > 1:  # One may be `usefixtures`.
            return private.find_fixtures(self)
        self.home.fixtures = self.home.fixtures or private.find_fixtures(self)
        return self.home.fixtures

    def _conclude(self, transcript: Transcript) -> None:
        config, verdict = self.config, transcript.verdict
        if verdict is Verdict.XFAIL and config.getoption("runxfail", False):
            transcript.verdict = verdict = Verdict.FAIL
        with_log = verdict.is_failure and bool(config.getoption("xmlpath", None) or config.option.lit_results)
        self.result = conclude(self.nodeid, transcript, path_setting(config, "dxc_source"), with_log)
        if self.result.outcome == "skipped":
            raise private.skip_at_item(self.result.reason)
        if self.result.outcome == "xfailed":
            raise pytest.xfail.Exception(self.result.reason)
        if self.result.outcome == "failed":
            log = [*_whole_log(transcript), ""] if config.get_verbosity() > 0 else []
            command = f"to reproduce: {_command_for(config, self.argument)}"
            raise TestFailed(self.result, [*log, *self.result.text.split("\n"), "", command])


class ScriptItem(LitItem):
    """A test of a lit suite, or a file with RUN lines that has no config."""

    listed: Any = None
    """The `lit.Test.Test` that a custom format listed."""

    def run(self, variant: Variant = NORMAL) -> Transcript:
        from pytest_dxil.run.suite.runner import RunOptions

        runtime = self.home.runtime
        options = RunOptions(
            tools=runtime.toolbox(self.ihook, variant.spawn_all, variant.dxc_library),
            env_changes=self.environment_changes(),
            variant=variant,
            keeps_output=runtime.logs_passes or any(feature.reads_output for feature in self.config.stash[FEATURES]),
            expect_failure=self.expect_failure,
        )
        test = self.new_test()
        test.unsupported_not |= self.is_unsupported is False
        return runtime.runner.run(self.folder, test, options)

    def outline(self) -> Outline | None:
        """Return what its script says, without running it. None if it does not parse, or its format has no scripts."""
        from pytest_dxil.run.suite.run_lines import read_outline

        if not self.folder.has_scripts:
            return None
        test = self.new_test()
        expand = functools.partial(self.home.runtime.runner.expand, test)
        return read_outline(test.getSourcePath(), test.config.test_format.preamble_commands, expand)

    def new_test(self) -> Any:
        """Return a `lit.Test.Test` that no run has added to."""
        if self.listed is None:
            return self.folder.new_test(self.place)
        test = copy.copy(self.listed)
        vars(test).update({name: list(value) for name, value in vars(test).items() if isinstance(value, list)})
        return test

    @property
    def runs_users_python(self) -> bool:
        return self.listed is not None or not self.folder.runs_scripts


class HarnessItem(LitItem):
    """A test in the dialect of DXC's HLSLFileCheck harness."""

    def run(self, variant: Variant = NORMAL) -> Transcript:
        from pytest_dxil.run.suite.harness.runner import run_file

        session = self.home.runtime.dxc_of(variant.dxc_library).session(self.home.dxc_config)
        seconds = self.config.option.lit_timeout or variant.seconds
        deadline = time.monotonic() + seconds if seconds else None
        run = functools.partial(run_file, session=session, deadline=deadline, keep_going=variant.keep_going)
        if variant.files:
            from pytest_dxil.run.copies import Copies

            with Copies(variant.files, self.home.runtime.scratch.path()) as copies:
                transcript = copies.restore(run(copies.of(str(self.path))))
        else:
            transcript = run(str(self.path))
        if self.expect_failure:
            transcript.expect_failure("*")
        return transcript

    @property
    def runs_users_python(self) -> bool:
        return False


class BrokenItem(LitItem):
    """Stands for tests that cannot be listed or run, so that the others still run and this is not missed."""

    stands_for_unlisted_tests = True

    def __init__(self, *, error: InputError, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._error = error

    @property
    def argument(self) -> str:
        return str(self.home.argument)

    def run(self, variant: Variant = NORMAL) -> Transcript:
        return Transcript(str(self.path), Verdict.UNRESOLVED, error=self._error)


class _ExtraItems(pytest.File):
    """pytest looks for `file::name` only in a collector."""

    items: list[pytest.Item]

    def collect(self) -> list[pytest.Item]:
        return self.items


def extra_nodes(parent: pytest.Collector, path: str) -> list[pytest.Collector]:
    file = _ExtraItems.from_parent(parent, path=Path(path))
    file.items = [item for items_of in parent.config.stash[EXTRA_ITEMS] for item in items_of(file, path)]
    return [file] if file.items else []


def apply_change(item: Any, path: str | os.PathLike[str], seen: bytes, new: bytes) -> bool:
    """Have the update replace what was `seen` in a file. Return False under `--lit-update-diff`, which writes nothing.

    Raises InputError if the file is not to be edited.
    """
    update = item.config.pluginmanager.get_plugin("dxil-features.update").feature
    item.notes["update"] = update.to_json(update.note_of_file(os.path.abspath(path), seen, new))
    return not item.config.option.lit_update_diff


def _whole_log(transcript: Transcript) -> list[str]:
    from pytest_dxil.report.failure import whole_log  # A run that passes need not import it.

    return list(map(printable, whole_log(transcript)))


def _command_for(config: pytest.Config, argument: str) -> str:
    """Return the command that runs this test again."""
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
    return one_line(to_paste(words), None)
