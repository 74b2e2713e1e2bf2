"""Snapshots of what modules hold, to tell whether an import or a command has changed it."""

import _signal  # type: ignore[import-not-found]
import _warnings
import atexit
import gc
import sys

assert sys.platform == "linux"

from pytest_dxil.process.warm.interpreter.traps import globals_of, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEPTH = 4
_PLAIN = (type(None), bool, int, float, str, bytes)
_FUNCTION = type(lambda: None)
_MAPPING_PROXY = type(vars(type))
# Python adds these by itself, on first use.
_CACHES = ("__annotations__", "__slotnames__", "__warningregistry__")


class ModuleState:
    """The containers that a module's globals lead to: registries, settings, and its classes' attributes."""

    def __init__(self, module: object, seen: dict[int, object]) -> None:
        """What is in `seen` belongs to another module."""
        self._seen = seen
        self._containers: list[Any] = []
        self._classes: dict[int, type] = {}
        self._settings: list[Any] = []
        self._owners: list[dict[str, object]] = []
        self._names: list[str] = []
        namespace = globals_of(module)
        self._name = namespace.get("__name__")
        self.has_settings = not is_standard(namespace.get("__file__"))
        if self.has_settings:
            self._add_namespace(namespace, _DEPTH)
        else:
            self._containers.append(namespace)
        self._copies = [_copy(container) for container in self._containers]
        self._setting_copies = [_copy(container) for container in self._settings]
        self._values = list(map(dict.get, self._owners, self._names))

    def was_written(self) -> bool:
        if _equal(self._containers, self._copies):
            return False
        return not all(map(_equal, map(_without_caches, self._containers), map(_without_caches, self._copies)))

    def undo_writes(self) -> None:
        for container, copy in zip(self._containers, self._copies, strict=True):
            if _equal(container, copy):
                continue
            if kind := self._classes.get(id(container)):  # Python caches what it finds in a class.
                for name in container.keys() - copy.keys():
                    type.__delattr__(kind, name)
                for name in [name for name in copy if container.get(name, copy) is not copy[name]]:
                    type.__setattr__(kind, name, copy[name])
            elif type(container) is list:
                container[:] = copy
            elif type(container) in (dict, set):
                container.clear()
                container.update(copy)

    def settings_changed(self) -> bool:
        """A quick part of `was_written`, for commands: plain values and containers, but not functions or classes."""
        values = list(map(dict.get, self._owners, self._names))
        return not _equal(values, self._values) or not _equal(self._settings, self._setting_copies)

    def _add_namespace(self, namespace: dict[str, object], depth: int) -> None:
        self._containers.append(namespace)
        for name, value in namespace.items():
            if not isinstance(name, str) or (name.startswith("__") and name != "__path__"):
                continue
            if type(value) not in _PLAIN:
                self._add(value, depth - 1)
            elif depth >= _DEPTH - 1:
                self._owners.append(namespace)
                self._names.append(name)

    def _add(self, value: "Any", depth: int) -> None:
        kind = type(value)
        if depth < 0 or kind in _PLAIN or id(value) in self._seen or issubclass(kind, type(sys)):
            return
        if issubclass(kind, type) and vars(value).get("__module__") != self._name:
            return
        self._seen[id(value)] = value
        if issubclass(kind, (dict, list, set)):
            self._containers.append(value)
            if depth == _DEPTH - 1:
                self._settings.append(value)
            for part in gc.get_referents(value):
                self._add(part, depth - 1)
        elif issubclass(kind, type):
            namespace = gc.get_referents(vars(value))[0]
            self._classes[id(namespace)] = value
            self._add_namespace(namespace, depth)
        elif kind is _FUNCTION:
            for part in (*gc.get_referents(*value.__closure__ or ()), *vars(value).values()):
                self._add(part, depth - 1)
        elif kind in (tuple, _MAPPING_PROXY) or not is_standard(_file_of(kind)) or kind.__name__ == "SimpleNamespace":
            if kind.__dictoffset__:
                self._add_namespace(object.__getattribute__(value, "__dict__"), depth)
            else:
                for part in gc.get_referents(value):
                    self._add(part, depth - 1)


def import_settings() -> tuple[object, ...]:
    """What decides the outcome of an import, outside any module of the tool's."""
    environment = dict(sys.modules["os"].environ._data)
    environment.pop(b"LIT_CURRENT_TESTCASE", None)
    streams = sys.stdin, sys.stdout, sys.stderr
    return sys.path[:], sys.meta_path[:], sys.path_hooks[:], environment, streams, sys.gettrace()


def warning_filters() -> list[object]:
    filters: list[object] = globals_of(sys.modules.get("warnings")).get("filters", _warnings.filters)
    return filters


def interpreter_state() -> tuple[object, ...]:
    """What an import can change outside any module of the tool's."""
    handlers = [_signal.getsignal(number) for number in range(1, 32)]
    limits = sys.getrecursionlimit(), gc.isenabled(), gc.get_threshold()
    return handlers, limits, atexit._ncallbacks()


def logging_state(logging: "Any") -> dict[str, object]:
    """The loggers that someone has configured."""
    loggers = {"": logging.root, **logging.root.manager.loggerDict} if logging else {}
    states = {
        name: (logger.level, logger.handlers[:], logger.filters[:], logger.propagate)
        for name, logger in loggers.items()
        if hasattr(logger, "level")
    }
    return {name: state for name, state in states.items() if state != (0, [], [], True)}


def _file_of(kind: type) -> object:
    return globals_of(sys.modules.get(kind.__module__)).get("__file__")


def _copy(container: "Any") -> "Any":
    if isinstance(container, dict):
        return dict(dict.items(container))
    return list.copy(container) if isinstance(container, list) else set(set.__iter__(container))


def _without_caches(container: "Any") -> object:
    if not isinstance(container, dict):
        return container
    return {key: value for key, value in dict.items(container) if not isinstance(key, str) or key not in _CACHES}


def _equal(left: object, right: object) -> bool:
    """Items are compared by identity first, so the tool's `__eq__` runs only on what was replaced."""
    try:
        return bool(left == right)
    except Exception:
        return False
