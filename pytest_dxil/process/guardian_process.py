"""The guardian: the parent of every process that a worker starts, and the one that ends them all.

As a subreaper it adopts orphans, so no descendant gets away by a new session or a double fork. It has a process group
of its own, so it is still there to clean up after a signal to pytest's whole group.
"""

import _signal  # type: ignore[import-not-found]
import os
import select
import sys

assert sys.platform == "linux"

from pytest_dxil.process.serving import Request, Server, call_c, reply

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    """The control socket is standard input. The arguments are the processes that we must not outlive."""
    # Commands inherit this, as they do from lit's workers. Ctrl-C is for pytest, which then has us end them.
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    for number in (_signal.SIGTERM, _signal.SIGHUP):
        if _signal.getsignal(number) == _signal.SIG_DFL:
            _signal.signal(number, lambda *_: sys.exit())
    group = os.getpgrp()
    if group:  # It is 0 when its leader is outside our container, and then commands could not rejoin it.
        os.setpgid(0, 0)
    call_c("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        server = Server(0, [os.pidfd_open(int(pid)) for pid in sys.argv[1:]])
    except ProcessLookupError:
        return
    try:
        while request := server.next_request():
            if isinstance(request.body, set):
                _kill_descendants(server, spared=request.body)
                reply(request.replies, 0, last=True)
            else:
                _spawn(server, request, group)
            request.release()
    finally:
        _kill_descendants(server, spared=set())
    os._exit(0)


def _spawn(server: Server, request: Request, group: int) -> None:
    """The second reply is 0 or the error number."""
    reply(request.replies, 0)
    reader, writer = os.pipe()
    try:
        pid = os.fork()
        if not pid:
            _execute(request, group, writer)
    except OSError as error:
        failure = error.errno or 1
        os.close(writer)
    else:
        os.close(writer)
        failure = int(os.read(reader, 16) or 0)
    os.close(reader)
    reply(request.replies, failure, last=bool(failure))
    if not failure:
        server.follow(pid, request)


def _execute(request: Request, group: int, errors: int) -> None:
    executable, argv, env, umask = request.body
    try:
        if group:
            os.setpgid(0, group)
        request.enter(umask)
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them.
            _signal.signal(number, _signal.SIG_DFL)
        os.execve(executable, argv, env)
    except BaseException as error:
        os.write(errors, b"%d" % (getattr(error, "errno", None) or 22))
    finally:
        os._exit(127)


def _kill_descendants(server: Server, spared: set[int]) -> None:
    """A process may fork while we look, so look again until nothing is found."""
    unkillable: set[int] = set()
    server.condemn(spared)
    while server.reap() and (victims := _living_descendants(spared | unkillable)):
        for pid in victims:
            try:
                os.kill(pid, _signal.SIGKILL)
            except (PermissionError, ProcessLookupError):
                unkillable.add(pid)
        select.poll().poll(1)
    server.reap()


def _living_descendants(left_out: set[int]) -> list[int]:
    """Each comes before its children: a shell that saw its child killed would go on to its next command."""
    children: dict[int, list[int]] = {}
    ended = set()
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                fields = file.read(2048).rpartition(b")")[2].split()
        except OSError:
            continue
        children.setdefault(int(fields[1]), []).append(int(name))
        if fields[0] in b"ZX" and int(fields[17]) <= 1:  # A zombie's other threads may still run.
            ended.add(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return [pid for pid in found if pid not in ended and pid not in left_out]
