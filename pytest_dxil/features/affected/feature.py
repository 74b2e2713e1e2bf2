"""Chooses the tests by the record, observes those that run, and adds what it saw to the record."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import msgspec

from pytest_dxil.errors import InputError, user_regex
from pytest_dxil.features.affected import startup
from pytest_dxil.features.affected.functions import as_set, members
from pytest_dxil.features.affected.keys import Keys, machine
from pytest_dxil.features.affected.record import Footprint, Record, Run
from pytest_dxil.features.feature import Feature, Selection, Settings, Summary, Test
from pytest_dxil.process import observe
from pytest_dxil.process.launcher import why_no_forks
from pytest_dxil.process.observe import code
from pytest_dxil.process.observe.events import CHILD, Event
from pytest_dxil.process.observe.inputs import Input, read_input
from pytest_dxil.process.observe.observer import Observer, Seen
from pytest_dxil.report.text import counted, first_of
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Transcript, Verdict

_Frame = TypeVar("_Frame")
_MOST_SHOWN = 10
_HAS_FIXTURES = "it has fixtures or marks, or is repeated"
_STARTS_EARLY = "a conftest.py or a plugin starts a program before the first test"
_TRAPPED = (-5, 133)


class Plan(msgspec.Struct):
    """The facts of the selection."""

    path: str
    """Of the record."""
    runs: dict[str, tuple[bytes, str]]
    """The key of each test that runs, and why it does."""
    large_files: list[Input]
    plugins: set[str]
    """The modules whose hooks or fixtures take part in those tests."""


class Affected(Feature[bool]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert startup.log
        self.startup_log = startup.log
        self._why_startup_is_unseen = ""

    @functools.cached_property
    def plan(self) -> Plan:
        return msgspec.convert(self.selection.facts, Plan) if self.selection else Plan("", {}, [], set())

    def check(self) -> None:
        user_regex(self.settings.get("lit_covering") or "", "--lit-covering")

    # Choosing.

    def select(self, tests: Sequence[Test]) -> Selection | None:
        if not tests:
            return None
        path, pattern = self.record_path(tests), self.settings.get("lit_covering")
        with self.startup_log.paused(), _locked(path):
            record, why_empty = Record.load(path, machine())
            if moved := record.moved():
                record.compare(moved)
                record.save(path)
        covering = _covering(record, pattern) if pattern is not None else None
        keys, only_affected = Keys(self.settings), self.settings.get("lit_affected")
        runs = {}
        for test in tests:
            key, known = keys.of(test), record.tests.get(test.name)
            why = _why_affected(known, key, why_empty)
            if covering is not None and known and not known.unseen:
                why = "it executes such a function" if test.name in covering and (why or not only_affected) else ""
            elif not only_affected:
                why = why or "--lit-affected is not given"
            if why:
                runs[test.name] = key, why
        self._spare_traps(record, runs)
        selection = selection_of(tests, path, runs, record.large_files())
        if covering is not None:
            selection.word, selection.leaves_others_out = "deselected", True
        return selection

    def _spare_traps(self, record: Record, names: Iterable[str]) -> None:
        """Most of a test's traps are in functions that all the tests of this run have executed before."""
        tests = [record.tests[name] for name in names if name in record.tests]
        for place, functions in record.functions.items():
            shared = functions.shared_by([test.hits[place] for test in tests if place in test.hits])
            if shared and (version := record.inputs[place].stamp):
                code.assume(self.settings.shared_folder(), version, shared, len(functions.bits) // 4)

    def record_path(self, tests: Sequence[Test]) -> str:
        if path := self.settings.path("lit_footprints"):
            return path
        if folder := self.settings.cache_folder():
            return os.path.join(folder, "footprints")
        roots = {
            getattr(config, "test_exec_root", None) or getattr(config, "test_source_root", None)
            for config in {test.config for test in tests}
        }
        return os.path.join(min(filter(None, roots), default=self.settings.root), ".lit_footprints")

    # Observing.

    @property
    def observer(self) -> Observer:
        if observe.current is None:
            self.startup_log.close()
            early = [*self.startup_log.missed(self.plan.plugins), *self.startup_log.events_of(self.plan.plugins)]
            observe.current = Observer(self.settings.shared_folder(), sees_programs=not why_no_forks())
            observe.current.large_files = {(each.path, each.stamp): each for each in self.plan.large_files}
            seen = observe.current.inputs_of(early)
            self.startup_log.modules += seen.inputs
            self._why_startup_is_unseen = _STARTS_EARLY if Event(CHILD) in early else seen.unseen
        return observe.current

    def before(self, test: Test) -> None:
        self.observer.begin()

    def observe(self, test: Test, transcript: Transcript) -> None:
        named = {test.path, *(path for step in transcript.steps for path in (*step.named_files(), step.executable))}
        paths = [path for path in named if path and "\0" not in path]
        has_python = (terms := test.terms) is None or "python" in terms
        seen = self.observer.end(temporary_of(test), paths if has_python else None)
        if has_python or "plugins" in (terms or ()):
            seen.unseen = seen.unseen or self._why_startup_is_unseen
        is_disturbed = seen.traces or any(step.exit_code in _TRAPPED for step in transcript.steps)
        if is_disturbed and seen.hits and transcript.verdict.is_failure:
            # A debugger, or a handler of signals that we did not see, may have met a breakpoint.
            self.observer.sets_breakpoints = False
            try:
                test.report(transcript := test.run(Variant(spawn_all=True)))
            finally:
                self.observer.sets_breakpoints = True
            seen.unseen = "it does not bear breakpoints"
        if seen.unseen:  # So that the watch still hears of what the RUN lines name.
            seen.inputs.update(
                read_input("file", os.fsencode(path)) for path in paths if ".tmp" not in path and os.path.isfile(path)
            )
        self.write_run(test, seen, transcript.verdict.is_failure or transcript.verdict is Verdict.FLAKYPASS)

    def write_run(self, test: Test, seen: Seen, has_failed: bool) -> None:
        if test.name not in self.plan.runs:
            return
        key = self.plan.runs[test.name][0]
        inputs = sorted(seen.inputs, key=lambda each: each[:2])
        hits = {path: zlib.compress(bits, 1) for path, bits in seen.hits.items()}
        unseen = seen.unseen or ("" if key else _HAS_FIXTURES)
        self.write(Run(test.name, [], os.fsencode(test.path), key, has_failed, unseen, inputs, hits, [*seen.written]))

    def write(self, run: Run) -> None:
        """Append to this process's journal. Footprints are too large to travel as notes."""
        self.startup_log.read_modules()
        run.modules, self.startup_log.modules = self.startup_log.modules, []
        append_frame(os.path.join(self.journal_folder(), f"journal-{os.getpid()}"), run)

    def journal_folder(self) -> str:
        return self.settings.shared_folder()

    def close(self) -> None:
        self.startup_log.close()
        if observe.current:
            observe.current.close()
        observe.current = startup.log = None

    # Telling.

    def summarize(self, notes: Mapping[str, bool]) -> Summary | None:
        if not self.selection:
            return None
        self.write_controllers_inputs()
        path, runs = self.plan.path, self.plan.runs
        journals, lines = Frames(os.path.join(self.journal_folder(), "journal-"), Run), self.reasons()
        if not runs and not os.path.exists(path):
            return Summary("lit affected", lines)
        try:
            with _locked(path):
                record = Record.load(path, machine())[0]
                record.add(journals.take())
                has_changes = any(each.changed for each in record.functions.values())
                lines += untested_functions(record, self.settings.verbose)
                if runs or has_changes:
                    record.save(path)
        except InputError as error:
            lines.append(f"warning: {error}")
        return Summary("lit affected", lines)

    def write_controllers_inputs(self) -> None:
        """A hook may read a file where the workers are started, and hand them what it found."""
        self.startup_log.close()
        if self.plan.runs and not observe.current:
            with contextlib.closing(Observer(self.settings.shared_folder(), sees_programs=False)) as observer:
                inputs = observer.inputs_of(self.startup_log.events_of(self.plan.plugins)).inputs
            append_frame(os.path.join(self.journal_folder(), "journal-controller"), Run("", list(inputs)))

    def reasons(self) -> list[str]:
        assert self.selection
        runs, left_out = self.plan.runs, len(self.selection.left_out)
        counts = Counter(why for _, why in runs.values())
        lines = [f"{len(runs):,} of {len(runs) + left_out:,} tests ran" + (":" if runs else "")]
        if self.settings.verbose:
            return lines + [f"  {name}: {why}" for name, (_, why) in runs.items()]
        lines += [f"{count:8,}  {why}" for why, count in counts.most_common(_MOST_SHOWN)]
        if more := sum(count for _, count in counts.most_common()[_MOST_SHOWN:]):
            lines.append(f"{more:8,}  for other reasons, which -v shows")
        return lines


def selection_of(tests: Sequence[Test], path: str, runs: dict[str, tuple[bytes, str]], large: list[Input]) -> Selection:
    plugins = {name for test in tests if test.name in runs for name in (test.terms or {}).get("plugins", ())}
    left_out = [test.name for test in tests if test.name not in runs]
    return Selection(left_out, "unaffected", may_be_all=True, facts=Plan(path, runs, large, plugins))


def append_frame(path: str, value: object) -> None:
    body = msgspec.msgpack.encode(value)
    with contextlib.suppress(OSError), open(path, "ab") as file:  # A test whose run is lost runs again.
        file.write(len(body).to_bytes(4, "little") + body)


class Frames(Generic[_Frame]):
    """Reads what processes have appended to the files with a prefix since the last call."""

    def __init__(self, prefix: str, kind: type[_Frame]) -> None:
        self._pattern, self._decoder = f"{glob.escape(prefix)}*", msgspec.msgpack.Decoder(kind)
        self._read: Counter[str] = Counter()

    def take(self) -> Iterator[_Frame]:
        for path in glob.glob(self._pattern):
            with open(path, "rb") as file, contextlib.suppress(msgspec.DecodeError):  # Its end may be missing.
                file.seek(self._read[path])
                while True:
                    frame = self._decoder.decode(file.read(int.from_bytes(file.read(4), "little")))
                    self._read[path] = file.tell()
                    yield frame


def _why_affected(known: Footprint | None, key: bytes, why_empty: str) -> str:
    """Return why a test with this footprint and key must run, or "" if it is unaffected."""
    if known is None or not key:
        return why_empty or ("it is new" if key else _HAS_FIXTURES)
    return known.why_run or ("" if key == known.key else "its config, its environment or the options have changed")


def untested_functions(record: Record, lists_all: bool) -> list[str]:
    """Return lines on the changed functions that no test executes. They are told again until every test has run."""
    tested: set[bytes] = set()
    untested: set[bytes] = set()
    waiting = 0
    for place, functions in record.functions.items():
        if not (changed := int.from_bytes(functions.changed, "little")):
            continue
        users = [test for test in record.tests.values() if place in test.hits]
        left = changed
        # Those that ran last are the likely ones, and they come last.
        for test in reversed(users):
            left &= ~functions.unpack(test.hits[place])
            if not left:
                break
        missed, all_changed = members(left), members(changed)
        for bit, name in functions.named(record.inputs[place].path) if left or len(record.functions) > 1 else ():
            if bit in all_changed:
                (untested if bit in missed else tested).add(name)
        if not (stale := sum(bool(test.change) for test in users)):
            functions.changed = b""
        waiting = max(waiting, stale)
    names = sorted({code.demangle(name) for name in untested if b".cold" not in name} - set(map(code.demangle, tested)))
    if not names:
        return []
    head = f"no test executed {counted(len(names), 'changed function')}"
    head += f", but {waiting:,} affected tests have yet to run:" if waiting else ":"
    shown = names if lists_all else first_of(names, _MOST_SHOWN)
    return [head, *(f"  {name}" for name in shown)]


def temporary_of(test: Test) -> str | None:
    folder = test.output_folder
    return folder and os.path.join(folder, os.path.basename(test.path) + ".tmp")


def _covering(record: Record, pattern: str) -> set[str]:
    """Return the tests whose last run executed a function with a matching name or symbol."""
    search, covering, is_known = re.compile(pattern).search, set(), False
    for place, functions in record.functions.items():
        named = functions.named(record.inputs[place].path)
        if wanted := as_set(bit for bit, name in named if search(code.demangle(name)) or name == os.fsencode(pattern)):
            meets, is_known = functions.meets(wanted), True
            covering |= {name for name, test in record.tests.items() if place in test.hits and meets(test.hits[place])}
    if record.tests and not is_known:
        raise InputError(f"--lit-covering: no program that counts by function has one that matches {pattern!r}")
    return covering


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    import filelock

    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with filelock.FileLock(f"{path}.lock"):
            yield
    except OSError as error:
        raise InputError(f"cannot keep the record of footprints: {error.strerror}", path) from None


FEATURE = Affected
