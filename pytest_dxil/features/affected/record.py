"""The record of footprints: what each test's last run depended on, and which tests a change on the disk reaches.

It describes one state of the disk. `compare` moves it to the present one, and marks each test that may now end
otherwise. The mark stays until that test has run, so a run of some tests, or one that is killed, loses nothing.
"""

from __future__ import annotations

import bisect
import os
import zlib
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from pytest_dxil.features.affected.functions import Functions, Hits
from pytest_dxil.files import stamp, write_atomically
from pytest_dxil.process.observe import code
from pytest_dxil.process.observe.inputs import MISSING, UNSURE, Input, has_moved, is_settled, read_input
from pytest_dxil.report.text import shown_path

FORMAT = 1
_MAGIC = b"pytest-dxil footprints %d\n" % FORMAT
_MOST_THREADS = 8
_LARGE_BYTES = 1 << 17


class Run(msgspec.Struct, array_like=True, gc=False):
    """What a worker saw of one test. One without a name has only what every test depends on."""

    name: str
    modules: list[Input]
    """The Python modules that the worker has loaded since its last test, and what it read before its first."""
    path: bytes = b""
    key: bytes = b""
    has_failed: bool = False
    unseen: str = ""
    inputs: list[Input] = []
    hits: dict[bytes, bytes] = {}
    """Compressed."""
    written: list[bytes] = []


class Footprint(msgspec.Struct, array_like=True, gc=False):
    path: bytes
    key: bytes
    """A digest of its config and the run's options."""
    inputs: bytes
    """Places in the record's inputs, as an array of where each range of them starts and ends."""
    hits: dict[int, Hits]
    """By the place of an input that is code."""
    has_failed: bool
    unseen: str
    """Why it may depend on more."""
    change: str = ""
    """The first change that has reached it since it ran."""

    @property
    def why_run(self) -> str:
        return "it failed last time" if self.has_failed else self.unseen or self.change

    def depends_on(self, places: list[int]) -> int | None:
        """Return one of these inputs, which are sorted, if it has any."""
        bounds = iter(array("I", self.inputs))
        for start, end in zip(bounds, bounds, strict=True):
            if (at := bisect.bisect_left(places, start)) < len(places) and places[at] < end:
                return places[at]
        return None

    def places(self) -> Iterator[int]:
        bounds = iter(array("I", self.inputs))
        return (place for start, end in zip(bounds, bounds, strict=True) for place in range(start, end))


class Record(msgspec.Struct):
    machine: str
    inputs: list[Input] = []
    modules: set[int] = set()
    """The inputs that every test depends on, as the runner's own code is among them."""
    functions: dict[int, Functions] = {}
    tests: dict[str, Footprint] = {}
    inputs_in_use: int = 0
    """At the last count."""

    # Storing.

    @classmethod
    def load(cls, path: str, machine: str) -> tuple[Record, str]:
        """Return the record, or an empty one and why."""
        try:
            with open(path, "rb") as file:
                magic, checksum, body = file.readline(100), file.read(4), file.read()
        except OSError:
            return cls(machine), "there is no record of footprints yet"
        if magic != _MAGIC and magic.startswith(_MAGIC[:-2]):
            return cls(machine), "another release of pytest-dxil wrote the record"
        try:
            is_whole = magic == _MAGIC and checksum == zlib.crc32(body).to_bytes(4, "little")
            record = msgspec.msgpack.decode(body if is_whole else b"", type=cls)
        except msgspec.DecodeError:
            return cls(machine), "the record is damaged"
        if record.machine != machine:
            return cls(machine), "the record is from another kind of machine"
        return record, ""

    def save(self, path: str) -> None:
        if len(self.inputs) > 2 * self.inputs_in_use + 1000:
            self._drop_unused_inputs()
        body = msgspec.msgpack.encode(self)
        write_atomically(path, b"".join((_MAGIC, zlib.crc32(body).to_bytes(4, "little"), body)))

    def _drop_unused_inputs(self) -> None:
        used = sorted(self.modules.union(*(test.places() for test in self.tests.values())))
        self.inputs_in_use = len(used)
        if len(used) == len(self.inputs):
            return
        moved = {old: new for new, old in enumerate(used)}
        self.inputs = [self.inputs[place] for place in used]
        self.modules = {moved[place] for place in self.modules}
        self.functions = {moved[place]: each for place, each in self.functions.items() if place in moved}
        for test in self.tests.values():
            test.inputs = _ranges(moved[place] for place in test.places())
            test.hits = {moved[place]: hits for place, hits in test.hits.items()}

    # Comparing with the disk.

    def moved(self) -> list[int]:
        """Return the inputs that may have changed. This is quick, as it reads no large file."""
        return [place for place, known in enumerate(self.inputs) if has_moved(known)]

    def compare(self, moved: Collection[int]) -> list[int]:
        """Read these inputs again, and mark the tests that their changes reach. Return those that have changed."""
        changed: dict[int, str] = {}
        functions: dict[int, int] = {}
        exports: dict[int, set[int]] = {}
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
            programs = {
                place: threads.submit(_read_code, self.inputs[place].path)
                for place in moved
                if self.inputs[place].kind == "code"
            }
            for place in moved:
                old = self.inputs[place]
                new, found = (
                    programs.pop(place).result() if place in programs else (read_input(old.kind, old.path), None)
                )
                self.inputs[place] = new
                if new.value != old.value or new.value == UNSURE:
                    changed[place] = _describe(old, new)
                if found and place in self.functions:
                    exports[place] = code.changed_exports(self.functions[place].exports, found.exports)
                    functions[place] = self.functions[place].update(found)
                elif found:
                    self.functions[place] = Functions.of(found)
        self._mark(changed)
        for place, bits in functions.items():
            self._mark_users(place, bits, f"it executes a changed function of {self.shown(place)}")
        for place, keys in exports.items():
            self._follow_exports(place, keys, {place})
        return [place for place in moved if place in changed or functions.get(place) or exports.get(place)]

    def large_files(self) -> list[Input]:
        """Return the inputs that a worker should not read again while they keep their stamps."""
        return [each for each in self.inputs if each.kind == "file" and each.stamp and each.stamp[3] > _LARGE_BYTES]

    def shown(self, place: int) -> str:
        return shown_path(os.fsdecode(self.inputs[place].path))

    def _mark(self, changed: dict[int, str], is_reached: Callable[[Footprint], bool] = bool) -> None:
        places = sorted(changed)
        module = next((place for place in places if place in self.modules), None)
        for name, test in list(self.tests.items()) if places else ():
            place = test.depends_on(places) if module is None else module
            if place is not None and is_reached(test):
                test.change = test.change or changed[place]
                if self.inputs[place].value == MISSING and not os.path.exists(test.path):
                    del self.tests[name]

    def _mark_users(self, place: int, bits: int, why: str) -> None:
        meets = self.functions[place].meets(bits)
        for test in self.tests.values() if bits else ():
            if not test.change and place in test.hits and meets(test.hits[place]):
                test.change = why

    def _follow_exports(self, source: int, keys: set[int], visited: set[int]) -> None:
        """Other files may read the data that `source` exports, and its new symbols may take the place of theirs."""
        if not keys:
            return
        why = f"{self.shown(source)} exports other symbols or data"
        users = [test for test in self.tests.values() if source in test.hits and not test.change]
        partners = {place for hits in {tuple(test.hits) for test in users} for place in hits} - {source}
        whole: dict[int, str] = {}
        for place, each in enumerate(self.inputs) if users else ():
            if each.kind == "symbol" and code.key_of(each.path) in keys:
                whole[place] = why
            is_candidate = place in partners or (each.is_elf and place not in self.functions)
            if is_candidate and self._may_share_process(source, place) and code.mentions(each.path, keys):
                self._follow_into(place, keys, visited, whole, why)
        self._mark(whole, lambda test: source in test.hits)

    def _may_share_process(self, source: int, other: int) -> bool:
        return not (self.functions[source].is_program and code.is_program(self.inputs[other].path))

    def _follow_into(self, place: int, keys: set[int], visited: set[int], whole: dict[int, str], why: str) -> None:
        known = self.functions.get(place)
        found = code.read_code(self.inputs[place].path, keys) if known and place not in visited else ""
        if not known or isinstance(found, str) or found.common != known.common:
            whole[place] = why
            return
        self._mark_users(place, known.differences(found), why)
        self._follow_exports(place, code.changed_exports(known.exports, found.exports) - keys, visited | {place})

    # Adding what workers saw.

    def add(self, runs: Iterable[Run]) -> None:
        places = {each[:2]: place for place, each in enumerate(self.inputs)}
        doubted: dict[int, str] = {}

        def place_of(seen: Input) -> int:
            place = places.setdefault(seen[:2], len(self.inputs))
            if place == len(self.inputs):
                self._append(seen)
            known = self.inputs[place]
            is_same = known.stamp == seen.stamp if seen.kind == "code" else known.value == seen.value
            if place not in doubted and (not is_same or known.value == UNSURE):
                doubted[place] = f"{self.shown(place)} changed while the tests ran"
            return place

        for run in runs:
            self.modules.update(map(place_of, run.modules))
            if not run.name:
                continue
            own = [place_of(each) for each in run.inputs]
            hits = {
                place: self.functions[place].pack(zlib.decompress(bits), len(run.hits))
                for path, bits in run.hits.items()
                if (place := places["code", path]) in self.functions and place not in doubted
            }
            self.tests.pop(run.name, None)
            self.tests[run.name] = Footprint(run.path, run.key, _ranges(own), hits, run.has_failed, run.unseen)
        self._mark(doubted)
        for place in doubted:
            self.inputs[place] = self.inputs[place]._replace(value=UNSURE, stamp=None)

    def _append(self, seen: Input) -> None:
        found = None
        if seen.kind == "code":
            seen, found = _read_code(seen.path)
        if found:
            self.functions[len(self.inputs)] = Functions.of(found)
        self.inputs.append(seen)


def _read_code(path: bytes) -> tuple[Input, code.Code | None]:
    """The input's value is what every test that loads the file depends on. That may be all of the file."""
    name = os.fsdecode(path)
    before = stamp(name)
    is_safe = is_settled(before)
    found = code.read_code(path)
    if isinstance(found, str):
        whole = read_input("file", path)
        value = whole.value if whole.value in (MISSING, UNSURE) else f"{whole.value} ({found})"
        return whole._replace(kind="code", value=value), None
    may_run = os.access(path, os.X_OK)
    if before != stamp(name) or not is_safe:
        return Input("code", path, UNSURE), found
    return Input("code", path, f"{may_run} {found.common:x}", before), found


def _describe(old: Input, new: Input) -> str:
    path = shown_path(os.fsdecode(old.path))
    if MISSING in (old.value, new.value):
        return f"{path} has appeared" if old.value == MISSING else f"{path} is gone"
    if old.kind == "listing":
        return f"the folder {path} has other entries"
    if new.kind == "code" and new.value.startswith("elf"):
        return f"{path} has changed, and counts as one file: it {new.value.partition('(')[2][:-1]}"
    if new.kind == "code" and old.value != UNSURE:
        return f"{path} has changed in what every process depends on, such as its constructors or its libraries"
    if new.value.startswith("elf") and code.library() and (why := code.why_one_file(new.path)):
        return f"{path} has changed, and counts as one file: it {why}"
    return f"{path} has changed"


def _ranges(places: Iterable[int]) -> bytes:
    bounds = array("I")
    for place in sorted(set(places)):
        if bounds and bounds[-1] == place:
            bounds[-1] += 1
        else:
            bounds.extend((place, place + 1))
    return bounds.tobytes()
