"""The worker's end of the socket to a server: the guardian, or a warm tool.

A request is a four-byte length and a body, sent with five descriptors: the command's three streams, its folder, and a
socket for the replies. Each reply is a four-byte integer. The first says that the server has the request, before it
starts anything, and the last is the exit code. Every socket is an inherited pair, which no one else can reach.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import IO

assert sys.platform == "linux"

_CROWDED_SECONDS = 0.01


class ServerGone(Exception):
    """The server ended before it took the command, which has therefore not run."""


class RemoteProcess:
    """A command that a server runs for us."""

    def __init__(self, replies: socket.socket, name: str) -> None:
        self._replies = replies
        self._name = name
        self._exit_code: int | None = None

    def __del__(self) -> None:
        self._replies.close()

    def wait(self, timeout: float | None = None) -> int:
        if self._exit_code is None:
            self._exit_code = self.next_reply(timeout)
            self._replies.close()
        return self._exit_code

    def first_reply(self, timeout: float | None) -> int:
        """A request can still be sent to a server that is dying. Its command must not fail for that."""
        try:
            return self.next_reply(timeout)
        except ChildProcessError:
            raise ServerGone from None

    def next_reply(self, timeout: float | None) -> int:
        if timeout is not None and not is_readable(self._replies, timeout):
            raise subprocess.TimeoutExpired(self._name, timeout)
        reply = self._replies.recv(4, socket.MSG_WAITALL)
        if not reply:
            # Any exit code that we made up could satisfy `not` or `not --crash`.
            raise ChildProcessError(f"the process that started {self._name} was killed, so its exit code is lost")
        return int.from_bytes(reply, sys.byteorder, signed=True)


def is_readable(source: socket.socket | IO[bytes], seconds: float) -> bool:
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(min(max(seconds, 0) * 1000, 2**31 - 1)))


def send_request(server: socket.socket, body: bytes, streams: Iterable[int], cwd: str, name: str) -> RemoteProcess:
    """Raise OSError if `cwd` cannot be entered, and ServerGone if nobody listens."""
    try:
        folder = os.open(os.path.join(cwd, "."), os.O_PATH)  # The dot asks for the permission that chdir needs.
    except OSError as error:
        raise OSError(error.errno, error.strerror, cwd) from None
    try:
        ours, theirs = socket.socketpair()
        process = RemoteProcess(ours, name)
        ours.setblocking(True)  # Whatever socket.setdefaulttimeout says.
        with theirs:
            _send(server, len(body).to_bytes(4, sys.byteorder) + body, [*streams, folder, theirs.fileno()])
        return process
    finally:
        os.close(folder)


def _send(server: socket.socket, message: bytes, fds: list[int]) -> None:
    rights = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds)
    try:
        while (sent := _send_with(server, message, rights)) is None:
            time.sleep(_CROWDED_SECONDS)
        if sent < len(message):
            server.sendall(message[sent:], socket.MSG_NOSIGNAL)
    except ConnectionError:
        raise ServerGone from None


def _send_with(server: socket.socket, message: bytes, rights: bytes) -> int | None:
    """Return None if the user's limit of open files is used up by descriptors that are on their way to servers."""
    try:
        return server.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], socket.MSG_NOSIGNAL)
    except OSError as error:
        if error.errno != errno.ETOOMANYREFS:
            raise
        return None


def control_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
    return pair
