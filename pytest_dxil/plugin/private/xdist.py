"""Our use of xdist's insides: its channel to a worker, what it does when one dies, and the order in which it deals."""

from __future__ import annotations

import contextlib
import operator
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

_OTHER_FILES = 24
_QUEUE_SECONDS = 0.4
"""How much work a worker holds. More would leave the others idle at the end, and less would starve it."""
_LONGEST_QUEUE = 1000
_USED = ("node2collection", "node2pending", "pending", "collection", "nodes", "check_schedule")


def _has(owner: object, names: str) -> bool:
    try:
        operator.attrgetter(*names.split())(owner)
    except AttributeError:
        return False
    return True


def require_open_files(workers: int) -> None:
    """xdist holds two descriptors for each worker, and cannot end the run if it fails halfway through starting them."""
    if sys.platform != "win32":
        import resource

        limit, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[0], 2 * workers + _OTHER_FILES
        if 0 <= limit < needed:
            cause = f"{workers} workers need {needed} open files, and the limit is {limit}"
            raise pytest.UsageError(f"{cause}: use fewer workers, or raise it with `ulimit -n`")


def fork_workers(config: pytest.Config, count: int) -> None:
    """Make the next workers forks of this process. Any later one, or all if execnet has changed, start anew."""
    from execnet import gateway_io

    from pytest_dxil.process.launcher import why_no_forks

    require_open_files(count)
    execnet: Any = gateway_io
    if why_no_forks() or not _has(execnet, "popen_bootstrapline create_io Popen2IOMaster Popen2IO"):
        return
    create_io = execnet.create_io
    forks: list[Any] = []
    if sys.platform == "linux":
        from pytest_dxil.process.forked_python import fork_pythons

        forks = fork_pythons(execnet.popen_bootstrapline, count)

    def create_forked_io(spec: Any, execmodel: Any) -> Any:
        if not forks:
            return create_io(spec, execmodel)
        link = object.__new__(execnet.Popen2IOMaster)
        link.popen = forks.pop()
        execnet.Popen2IO.__init__(link, link.popen.stdin, link.popen.stdout, execmodel)
        return link

    def undo() -> None:
        execnet.create_io = create_io
        while forks:
            forks.pop().dismiss()

    execnet.create_io = create_forked_io
    config.add_cleanup(undo)


def pass_paths_to_remote_workers(config: pytest.Config) -> None:
    """xdist crashes on a path that it has not copied with rsync. A worker's folder stands for the current one."""
    from xdist import workermanage

    xdist: Any = workermanage
    if not _has(xdist, "make_reltoroot"):
        return
    translate, here = xdist.make_reltoroot, os.path.join(config.invocation_params.dir, "")

    def for_worker(roots: list[Any], arg: str) -> Any:
        try:
            return translate(roots, [arg])[0]
        except ValueError:
            return "./" + arg[len(here) :] if (arg + os.sep).startswith(here) else arg

    xdist.make_reltoroot = lambda roots, args: [for_worker(roots, arg) for arg in args]
    config.add_cleanup(lambda: setattr(xdist, "make_reltoroot", translate))


def exit_code_of(node: Any) -> int | None:
    """Return how a dead worker's process ended, if it ran on this machine."""
    try:
        return int(node.gateway._io.popen.wait(5))
    except (AttributeError, subprocess.TimeoutExpired):
        return None


def deal_no_crashed_test_again(scheduler: Any, applies: Callable[[], bool]) -> None:
    """`loadfile` and its kin give a test that ended a worker to the next one, until no worker is left for the rest."""
    if not _has(scheduler, "assigned_work remove_node"):
        return
    remove_node = scheduler.remove_node

    def without_the_crashed_test(node: Any) -> Any:
        if not applies():
            return remove_node(node)
        units = scheduler.assigned_work[node]
        crashed = next(((unit, name) for unit in units.values() for name, done in unit.items() if not done), None)
        if crashed:
            crashed[0][crashed[1]] = True
        scheduler.assigned_work[node] = {scope: unit for scope, unit in units.items() if not all(unit.values())}
        remove_node(node)
        return crashed and crashed[1]

    scheduler.remove_node = without_the_crashed_test


def finish_a_dead_workers_copy(scheduler: Any, applies: Callable[[], bool]) -> None:
    """Under `each`, xdist starts a worker in place of a dead one and then crashes, or waits for it without end."""
    if not _has(scheduler, "_removed2pending _started node2collection node2pending"):
        return
    add_node_collection, schedule = scheduler.add_node_collection, scheduler.schedule
    replacements = set()

    def add_any_collection(node: Any, collection: Any, *rest: Any, **options: Any) -> None:
        is_replacement = scheduler.collection_is_completed and applies()
        add_node_collection(node, collection, *rest, **options)
        if is_replacement:
            scheduler.node2collection[node] = list(collection)
            replacements.add(node)

    def schedule_what_is_left() -> None:
        if not (applies() and scheduler._started):
            schedule()
        while replacements:
            node = replacements.pop()
            node.send_runtest_some(scheduler.node2pending[node])
            node.shutdown()

    scheduler.add_node_collection, scheduler.schedule = add_any_collection, schedule_what_is_left


class WorkerLink:
    """An xdist worker's end of its channel."""

    @classmethod
    def find(cls, config: pytest.Config) -> WorkerLink | None:
        for plugin in config.pluginmanager.get_plugins():
            if type(plugin).__name__ == "WorkerInteractor" and _has(plugin, "sendevent torun._items nextitem_index"):
                return cls(plugin)
        return None

    def __init__(self, interactor: Any) -> None:
        self.plugin = interactor
        self.send: Callable[..., None] = interactor.sendevent

    def intercept(self, on_event: Callable[[bool], bool]) -> None:
        """`on_event` is told whether the event says that a test is complete, and returns whether to send it."""

        def sendevent(name: str, **arguments: Any) -> None:
            if on_event(name == "runtest_protocol_complete"):
                self.send(name, **arguments)

        self.plugin.sendevent = sendevent

    @property
    def item_index(self) -> int:
        return int(self.plugin.item_index)

    @property
    def queued(self) -> int:
        return len(self.plugin.torun._items)


class ControllerLink:
    """The controller's end of the channel to one worker."""

    EVENT = "lit_message"

    @classmethod
    def find(cls, node: Any) -> ControllerLink | None:
        session = node.config.pluginmanager.get_plugin("dsession")
        is_known = _has(node, "process_from_remote putevent sendcommand") and _has(
            session, "worker_runtest_protocol_complete"
        )
        return cls(node, session) if is_known else None

    def __init__(self, node: Any, session: Any) -> None:
        self._node, self._session = node, session

    def listen(self, on_message: Callable[..., None], on_end: Callable[[], None]) -> None:
        """Both are called in the main thread, in order with xdist's own events."""
        node, process = self._node, self._node.process_from_remote
        self._session.worker_lit_call = lambda function, arguments: function(**arguments)

        def process_from_remote(event: Any) -> None:
            if not isinstance(event, tuple):
                node.putevent(("lit_call", {"function": on_end, "arguments": {}}))
            elif event[0] == self.EVENT:
                node.putevent(("lit_call", {"function": on_message, "arguments": event[1]}))
                return
            process(event)

        node.process_from_remote = process_from_remote

    def outlast_its_death(self) -> None:
        """A scheduler may write to a worker that has died, before it hears of that and takes the tests back."""
        send = self._node.sendcommand

        def sendcommand(name: str, **arguments: Any) -> None:
            with contextlib.suppress(OSError):
                send(name, **arguments)

        self._node.sendcommand = sendcommand

    def complete(self, item_index: int, seconds: float) -> None:
        self._session.worker_runtest_protocol_complete(self._node, item_index, seconds)


class SlowestFirst(LoadScheduling):  # type: ignore[misc]
    """Starts the slowest tests of the last run first, and deals small ones in batches."""

    collection: list[str] | None

    @classmethod
    def can_replace(cls, scheduler: object) -> bool:
        return type(scheduler) is LoadScheduling and all(hasattr(scheduler, name) for name in _USED)

    def __init__(
        self, config: pytest.Config, log: Any, durations: Callable[[], dict[str, float] | None], keeps_order: bool
    ) -> None:
        """`durations` gives None in a run that has no tests of ours, which is then dealt as by the base class."""
        super().__init__(config, log)
        self._find_durations, self._keeps_order = durations, keeps_order
        self._durations: dict[str, float] | None = None
        self._usual_seconds = 0.05

    def schedule(self) -> None:
        first, *others = self.node2collection.values()
        is_ready = self.collection is None and first and all(first == ids for ids in others)
        if not is_ready or (durations := self._find_durations()) is None:
            super().schedule()
            return
        self.collection, self._durations = first, durations
        self.pending[:] = range(len(first))
        if not self._keeps_order:
            self.pending.sort(key=lambda index: -durations.get(first[index], 0))
        # One each at first, so that the slowest tests do not wait behind each other.
        for node in self.nodes:
            self._deal(node, 1)
        for node in self.nodes:
            self.check_schedule(node)
        if not self.pending:
            for node in self.nodes:
                if not node.shutting_down:
                    node.shutdown()

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if self._durations is None or self.collection is None or node.shutting_down or not self.pending:
            super().check_schedule(node, duration)
            return
        if duration:
            self._usual_seconds += (duration - self._usual_seconds) / 16
        seconds = max(self._usual_seconds, self._durations.get(self.collection[self.pending[0]], 0), 1e-6)
        share = len(self.pending) // (2 * len(self.node2pending))
        depth = max(2, min(int(_QUEUE_SECONDS / seconds), share, _LONGEST_QUEUE))
        held = len(self.node2pending[node])
        if held <= max(1, depth // 2):
            self._deal(node, depth - held)

    def _deal(self, node: Any, count: int) -> None:
        if dealt := self.pending[:count]:
            del self.pending[:count]
            self.node2pending[node].extend(dealt)
            node.send_runtest_some(dealt)
