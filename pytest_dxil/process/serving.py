"""The server's end of the protocol in channel.py, for the servers that are written in Python.

They start while a test waits, so they import only what is built in or compiled.
"""

import _socket
import marshal
import os
import select
import sys

assert sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

try:
    import _ctypes
except ImportError:
    _CALLS = {}
else:
    _CALLS = vars(_ctypes)

_MOST_DESCRIPTORS = 8
_KILLED = -9


def call_c(name: str, *arguments: int | bytes, library: str | None = None) -> int:
    """Importing `ctypes` itself would add a third to a server's start. On a Python without it, do nothing."""
    return int(_CALLS["call_function"](_CALLS["dlsym"](_CALLS["dlopen"](library), name), arguments)) if _CALLS else -1


class Request:
    def __init__(self, body: "Any", fds: list[int]) -> None:
        self.body = body
        *self.streams, self.folder, self.replies = fds

    def enter(self, umask: int) -> None:
        """In the child: take the command's folder and umask, and its streams as descriptors 0 and up."""
        os.fchdir(self.folder)
        if umask >= 0:
            os.umask(umask)
        for number, stream in enumerate(self.streams):
            os.dup2(stream, number)
            os.set_inheritable(number, True)

    def release(self) -> None:
        """In the server: let go of the streams, or the command's readers would never see their end."""
        for fd in (*self.streams, self.folder):
            os.close(fd)


def reply(replies: int, value: int, *, last: bool = False) -> None:
    channel = _socket.socket(fileno=replies)
    try:
        channel.send(value.to_bytes(4, sys.byteorder, signed=True), _socket.MSG_NOSIGNAL)
    except ConnectionError:
        pass  # Nobody waits for it any more.
    finally:
        channel.detach()
    if last:
        os.close(replies)


class Server:
    """Receives requests, and reports the exit codes of the children that it is told to follow."""

    def __init__(self, control: int, lifelines: list[int]) -> None:
        """It serves until `control` is closed or one of `lifelines`, which are pidfds, ends."""
        self._control = control
        self._lifelines = lifelines
        self._children: dict[int, tuple[int, int]] = {}
        self._condemned: set[int] = set()
        self._poller = select.poll()
        for fd in (control, *lifelines):
            self._poller.register(fd, select.POLLIN)

    def next_request(self) -> "Request | None":
        while True:
            ready = [fd for fd, _ in self._poller.poll()]
            if any(fd in self._lifelines for fd in ready):
                return None
            self.reap()
            if self._control in ready:
                return self._receive()

    def follow(self, pid: int, request: Request) -> None:
        pidfd = os.pidfd_open(pid)
        self._children[pid] = pidfd, request.replies
        self._poller.register(pidfd, select.POLLIN)

    def running(self) -> set[int]:
        return set(self._children)

    def condemn(self, spared: set[int]) -> None:
        """Report the children that still run as killed, even one that ends first because its pipe's writer was."""
        self.reap()
        self._condemned = self.running() - spared

    def finish(self) -> None:
        """Take no more requests, but report the children that still run."""
        self._poller.unregister(self._control)
        os.close(self._control)
        while self._children:
            self._poller.poll()
            self.reap()

    def reap(self) -> bool:
        """Collect the children that have ended, adopted ones too. Return whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid in self._children:
                pidfd, replies = self._children.pop(pid)
                self._poller.unregister(pidfd)
                os.close(pidfd)
                reply(replies, _KILLED if pid in self._condemned else os.waitstatus_to_exitcode(status), last=True)
                self._condemned.discard(pid)

    def _receive(self) -> "Request | None":
        channel = _socket.socket(fileno=self._control)
        try:
            space = _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS)
            head, rights, _, _ = channel.recvmsg(4, space, _socket.MSG_WAITALL | _socket.MSG_CMSG_CLOEXEC)
            if not rights:
                return None
            size = int.from_bytes(head, sys.byteorder)
            body = channel.recv(size, _socket.MSG_WAITALL)
        except ConnectionError:
            return None
        finally:
            channel.detach()
        return Request(marshal.loads(body), list(memoryview(rights[0][2]).cast("i"))) if len(body) == size else None
