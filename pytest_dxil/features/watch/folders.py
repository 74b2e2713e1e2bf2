"""Has the system report the changes in some folders."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from pytest_dxil.errors import InputError
from pytest_dxil.features.watch import kinds

# Not the events of opening and reading, of which a run makes very many.
_CHANGES: list[type[events.FileSystemEvent]] = [
    getattr(events, f"{kind}{change}Event")
    for kind in ("File", "Dir")
    for change in ("Created", "Modified", "Moved", "Deleted", "Attrib")
    if hasattr(events, f"{kind}{change}Event") and (kind == "File" or change in ("Created", "Moved", "Deleted"))
]
_LIMITS = {errno.ENOSPC: "fs.inotify.max_user_watches", errno.EMFILE: "fs.inotify.max_user_instances"}


class Folders:
    """`tell` is called with each changed path, in another thread."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._observer = Observer()
        self._watches: dict[tuple[str, bool], ObservedWatch | None] = {}
        self._lost: set[str] = set()
        self._observer.start()

    def watch(self, folder: str, is_whole: bool = False) -> bool:
        """Without `is_whole`, its subfolders are left out. Return whether this is the first call for it."""
        if (folder, is_whole) in self._watches:
            return False
        self._watches[folder, is_whole] = None
        if not any(self._watches.get((str(each), True)) for each in (folder, *Path(folder).parents)):
            self._schedule(folder, is_whole)
        return True

    def renew(self) -> None:
        """A watch ends with its folder, and a clean build or a checkout makes that folder anew."""
        for (folder, is_whole), watch in list(self._watches.items()):
            if folder in self._lost and os.path.isdir(folder):
                if watch:
                    self._observer.unschedule(watch)
                self._schedule(folder, is_whole)
        for folder in list(filter(os.path.isdir, list(self._lost))):
            self._lost.remove(folder)
            self._tell(folder)

    def close(self) -> None:
        self._observer.stop()

    def _schedule(self, folder: str, is_whole: bool) -> None:
        self._watches[folder, is_whole] = None
        handler = _Handler(folder, self._tell, self._lost)
        try:
            watch = self._observer.schedule(handler, folder, recursive=is_whole, event_filter=_CHANGES)
        except OSError as error:
            if limit := _LIMITS.get(error.errno or 0):
                raise InputError(f"the system refuses to watch more folders: raise {limit}", folder) from None
            if not os.path.exists(folder):
                self._lost.add(folder)
        else:
            self._watches[folder, is_whole] = watch


class _Handler(events.FileSystemEventHandler):
    def __init__(self, folder: str, tell: Callable[[str], None], lost: set[str]) -> None:
        self._folder, self._tell, self._lost = folder, tell, lost

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            if path == self._folder:
                self._lost.add(path)
            if not kinds.is_noise(path, self._folder):
                self._tell(path)
