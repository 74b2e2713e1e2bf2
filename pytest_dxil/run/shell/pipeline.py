"""Runs the stages of one pipeline. Processes run side by side; a tool in process takes and gives whole buffers."""

from __future__ import annotations

import dataclasses
import errno
import os
import time
from dataclasses import dataclass

from pytest_dxil.errors import InputError
from pytest_dxil.limits import MAX_OUTPUT_BYTES, LimitExceeded
from pytest_dxil.process.launcher import Process
from pytest_dxil.process.pump import Flow, Pump
from pytest_dxil.run.shell.stage import Job, ScriptAborted, Stage, Stream, Target
from pytest_dxil.run.shell.written import Written
from pytest_dxil.run.tools import cat_diff
from pytest_dxil.run.tools.identity import Declined
from pytest_dxil.run.tools.not_ import negate
from pytest_dxil.transcript import Step

_PIPE_CAPACITY = 1 << 16
_SIGPIPE = 13


@dataclass(slots=True)
class _Running:
    stage: Stage
    step: Step
    process: Process
    flows: dict[Stream, Flow]


class PipelineRun:
    """Appends a step to `steps` as each stage starts, so that a timeout still shows what ran."""

    def __init__(self, job: Job, steps: list[Step], drains_pipes: bool) -> None:
        self._job = job
        self._steps = steps
        self._drains_pipes = drains_pipes
        self._pump: Pump | None = None
        self._running: list[_Running] = []
        self._data = b""
        """The output of the last stage, once it has ended."""
        self._pipe: int | None = None
        """The same while it runs."""
        self._held: list[Flow] = []
        self._fed: list[tuple[Flow, Stage, Step]] = []
        self._last: tuple[Stage, Step] | None = None
        self._written: Written | None = None

    def run(self, stages: list[Stage]) -> None:
        if (last := stages[-1]).tool is cat_diff.serve and last.streams.stdout is Stream.PIPE:
            last.command = dataclasses.replace(last.command, _stdout_is_read=False)
        try:
            for stage in stages:
                self._run_stage(stage)
            self._settle()
        except BaseException:
            self._abandon()
            raise

    def _run_stage(self, stage: Stage) -> None:
        if self._running and (load := getattr(stage.tool, "load", None)):
            load()
        # FileCheck reads all its input before it acts, so it cannot tell that it starts late.
        is_kept = self._job.record or (self._job.keeps_output and stage.command.name.lower() == "filecheck")
        # What our `not` says about a crash must follow the command's output down the pipe.
        if stage.tool or is_kept or (self._running and self._running[-1].stage.negations):
            self._settle()
        step = stage.new_step(piped=self._last is not None)
        self._steps.append(step)
        self._written = Written(step, self._job.temporary) if self._job.record else None
        if not (stage.tool and self._serve(stage, step)):
            self._start(stage, step)
        if self._last and not self._job.keeps_output:
            self._last[1].shorten()
        self._last = stage, step

    def _serve(self, stage: Stage, step: Step) -> bool:
        assert stage.tool
        command, source = stage.command, stage.streams.stdin
        if not os.path.isdir(command.cwd):
            raise ScriptAborted(f"cannot run {command.argv[0]!r}: the folder {command.cwd} does not exist")
        outcome, why = None, "only the executable serves this use"
        with self._job.time_limit():
            stdin = self._data if source is None else _read_all(source.fileno(), step)
            try:
                outcome = stage.tool(command, stdin)
            except Declined as declined:
                why = str(declined)
        if command.deadline is not None and time.monotonic() > command.deadline:
            raise TimeoutError
        if outcome is None:
            self._job.tools.decline(command, why)
            if stage.tool is cat_diff.serve:
                argv = cat_diff.spawned_form(command.argv)
                stage.command = dataclasses.replace(command, argv=tuple(argv), executable=argv[0])
            elif command.executable is None:
                raise InputError(f"{command.argv[0]!r} has no executable, and cannot be served in process: {why}")
            if source is not None:
                self._data, stage.streams.stdin = stdin, None
            return False
        if self._last and len(self._data) > _PIPE_CAPACITY and (source is not None or _ignores_input(command.argv)):
            self._break_pipe(*self._last)
        self._data = b""
        step.check, step.note = outcome.check, outcome.note
        # A program's buffered standard output comes last when both streams go to one place.
        self._write(stage.streams.stderr, outcome.stderr, step)
        self._write(stage.streams.stdout, outcome.stdout, step)
        self._end(stage, step, outcome.exit_code)
        return True

    def _start(self, stage: Stage, step: Step) -> None:
        pump = self._pump = self._pump or Pump(self._job.deadline)
        name, streams = stage.command.name, stage.streams
        theirs: list[int] = []
        flows: dict[Stream, Flow] = {}
        try:
            descriptors = [self._connect_input(pump, stage, theirs)]
            for target in (streams.stdout, streams.stderr):
                if len(descriptors) == 2 and target is streams.stdout:
                    descriptors.append(descriptors[1])
                elif isinstance(target, Stream):
                    ours, end = os.pipe()
                    theirs.append(end)
                    descriptors.append(end)
                    if target is Stream.PIPE:
                        self._pipe = ours
                    else:
                        flows[target] = pump.add(Flow(ours, name))
                else:
                    descriptors.append(target.fileno())
                    pump.watch_file(target.fileno(), name)
            process = self._launch(stage, step, (descriptors[0], descriptors[1], descriptors[2]))
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self._running.append(_Running(stage, step, process, flows))

    def _launch(self, stage: Stage, step: Step, descriptors: tuple[int, int, int]) -> Process:
        command = stage.command
        try:
            process, step.route = self._job.tools.start(command, descriptors, stage.umask)
        except OSError as error:
            if self._drains_pipes and not stage.negations:
                raise ScriptAborted(f"cannot start {command.executable}: {error}") from None
            # bash and `not` go on after this, and bash runs a script that has no `#!` line. So does `sh`.
            script = '"$0" "$@"' if error.errno == errno.ENOEXEC and not stage.negations else None
            argv = ("sh", "-c", script or f"exit {127 if error.errno == errno.ENOENT else 126}", *command.argv)
            fallback = dataclasses.replace(command, argv=argv, executable="/bin/sh")
            process, step.route = self._job.tools.start(fallback, descriptors, stage.umask)
        return process

    def _connect_input(self, pump: Pump, stage: Stage, theirs: list[int]) -> int:
        pipe, data, self._pipe, self._data = self._pipe, self._data, None, b""
        if pipe is None:
            pipe, ours = os.pipe()
            if data and stage.streams.stdin is None:
                flow = pump.add(Flow(ours, stage.command.name, memoryview(data)))
                self._fed += [(flow, *self._last)] if self._last else []
            else:
                os.close(ours)
            theirs.append(pipe)
        elif self._drains_pipes:
            # Closing it would kill the producer with SIGPIPE, and fail a test that passes under lit.
            self._held.append(Flow(pipe, self._running[-1].stage.command.name, keep=False))
        else:
            theirs.append(pipe)
        return pipe if stage.streams.stdin is None else stage.streams.stdin.fileno()

    def _settle(self) -> None:
        """Wait for all running processes, and leave the last one's output in `_data`."""
        if not self._running:
            return
        pump, last = self._pump, self._running[-1]
        assert pump
        if self._pipe is not None:
            last.flows[Stream.PIPE] = pump.add(Flow(self._pipe, last.stage.command.name))
            self._pipe = None
        pump.finish(last.flows.values())
        if self._held:
            pump.wait(last.process)
            held, self._held = self._held, []
            pump.finish([pump.add(flow) for flow in held])
        for running in self._running:
            pump.finish(running.flows.values())
            exit_code = pump.wait(running.process)
            for target, flow in running.flows.items():
                self._write(target, flow.take(), running.step)
            self._end(running.stage, running.step, exit_code)
        pump.finish(flow for flow, _, _ in self._fed)
        for flow, stage, step in self._fed:
            if flow.broken:
                self._break_pipe(stage, step)
        self._running, self._fed = [], []

    def _break_pipe(self, stage: Stage, step: Step) -> None:
        """Give a producer that has already ended what bash would have, since no one read its output."""
        if not self._drains_pipes:
            step.exit_code, step.status = -_SIGPIPE, 1 if stage.negations else 128 + _SIGPIPE

    def _end(self, stage: Stage, step: Step, exit_code: int) -> None:
        step.exit_code = exit_code
        for expects_crash in reversed(stage.negations):
            exit_code, message = negate(exit_code, expects_crash)
            self._write(stage.streams.stderr, message, step)
        step.status = stage.status(exit_code)
        if self._written:
            self._written.note()

    def _write(self, target: Target, data: bytes, step: Step) -> None:
        if not data:
            return
        if target is Stream.PIPE:
            self._data = step.stdout = step.stdout + data
        elif target is Stream.LOG:
            step.stderr += data
        else:
            with self._job.time_limit():  # It may be a pipe that nobody reads.
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(target.fileno(), rest) :]

    def _abandon(self) -> None:
        if self._pump is None:
            return
        self._job.tools.launcher.kill_running()
        for running in self._running:
            for target, flow in running.flows.items():
                flow.chunks = flow.chunks[-16:]
                self._write(target, flow.take(), running.step)
        self._pump.close()
        for descriptor in [flow.descriptor for flow in self._held] + ([] if self._pipe is None else [self._pipe]):
            os.close(descriptor)


def _ignores_input(argv: tuple[str, ...]) -> bool:
    return os.path.basename(argv[0]) in (":", "echo", "false", "true") or any("-input-file" in arg for arg in argv)


def _read_all(descriptor: int, step: Step) -> bytes:
    chunks, size = [], 0
    while chunk := os.read(descriptor, 1 << 18):
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_OUTPUT_BYTES:
            raise LimitExceeded(f"{step.stdin_path} is larger than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
    return b"".join(chunks)
