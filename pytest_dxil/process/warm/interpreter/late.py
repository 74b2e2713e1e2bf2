"""Loads early the modules that commands import late, and hides each until a command asks for it.

So a command sees only the modules that it has imported, and a missing import stays an error. A module is loaded early
only if its import changes nothing outside itself. It is handed over only if what it could have read is unchanged.
Otherwise the command imports it for itself.
"""

import abc
import sys

assert sys.platform == "linux"

from pytest_dxil.process.warm.interpreter import Impure
from pytest_dxil.process.warm.interpreter.lessons import Lessons
from pytest_dxil.process.warm.interpreter.state import (
    ModuleState,
    import_settings,
    interpreter_state,
    logging_state,
    warning_filters,
)
from pytest_dxil.process.warm.interpreter.traps import Traps, globals_of, is_standard
from pytest_dxil.process.warm.stamps import Stamps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
else:
    ModuleSpec = type(sys.__spec__)


class _Group:
    """What one import statement has loaded: a module, a package with its parts, or a cycle."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.closure = [self]
        """The groups that importing it imports, itself last."""
        self.stamps = Stamps()
        self.states: list[ModuleState] = []
        self.attributes: list[tuple[ModuleType, str, ModuleType]] = []
        """Those that importing a submodule sets on a package of another group."""
        self.filters: list[object] | None = None
        """If the import raised a warning: the filters that kept it quiet."""
        self.is_shown = False

    def match(self, message: str) -> None:
        """While it is imported, the group poses as the pattern of a warning filter that matches nothing."""
        self.filters = warning_filters()[1:]

    def show(self) -> None:
        self.is_shown = True
        sys.modules.update(self.modules)
        for package, name, module in self.attributes:
            setattr(package, name, module)

    def hide(self) -> None:
        self.is_shown = False
        for name in self.modules:
            del sys.modules[name]
        for package, name, _ in self.attributes:
            vars(package).pop(name, None)

    def is_usable(self) -> bool:
        if self.is_shown:
            is_present = all(sys.modules.get(name) is module for name, module in self.modules.items())
            return is_present and not any(state.settings_changed() for state in self.states)
        if self.filters not in (None, warning_filters()):
            return False
        return sys.modules.keys().isdisjoint(self.modules) and not self.stamps.changed()


class LateImports:
    """The first finder on `sys.meta_path`, and the loader of what it finds."""

    def __init__(self, traps: Traps, lessons: Lessons) -> None:
        self._traps = traps
        self._lessons = lessons
        self._entries: dict[str, _Group] = {}
        self._hidden: dict[str, ModuleType] = {}
        self._shown: list[_Group] = []
        self._started: list[str] = []
        self._is_loading = False
        self._seen: dict[int, object] = {}
        self._visible = dict(sys.modules)
        self._states = [ModuleState(module, self._seen) for module in self._visible.values()]
        self._tool_states = [state for state in self._states if state.has_settings]
        self._may_load = not _lists_subclasses(self._visible)
        sys.meta_path.insert(0, self)
        self._settings = import_settings()

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return None  # A reload, or a question such as importlib.util.find_spec.
        group = self._entries.get(name)
        if self._is_loading:
            if not group and (name in self._lessons.barred or name in self._hidden):
                self._traps.stop(f"needs {name}")
        elif not self._is_as_loaded() or (group and not all(part.is_usable() for part in group.closure)):
            return None
        if group:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        self._started.append(name)
        return None

    def create_module(self, spec: "ModuleSpec") -> None:
        """The import system gets a blank module, and returns the one that `exec_module` puts in its place."""

    def exec_module(self, blank: "ModuleType") -> None:
        for group in self._entries[blank.__name__].closure:
            if not group.is_shown:
                group.show()
                self._shown.append(group)

    def imported(self) -> tuple[list[str], list[str]]:
        """In a command: the modules that it had to import, in the order of their starts and of their ends."""
        started = set(self._started)
        return self._started, [name for name in list(sys.modules) if name in started]

    def load_wanted(self) -> bool:
        """In the server: return whether anything was loaded. After Impure the server is spoilt."""
        wanted = self._lessons.take_wanted() if self._may_load else []
        for name in wanted:
            package = name.rpartition(".")[0]
            # Otherwise its package is still to come, and imports it.
            if name not in self._hidden and (not package or package in self._visible or package in self._hidden):
                self._load(name)
        return bool(wanted)

    def _is_as_loaded(self) -> bool:
        return import_settings() == self._settings and not any(map(ModuleState.settings_changed, self._tool_states))

    def _load(self, name: str) -> None:
        before = self._outside_state()
        group = _Group()
        succeeded = self._import(name, group)
        self._take_out(group)
        lists_subclasses = _lists_subclasses(group.modules)
        # The standard library registers exit functions and abstract classes of its own, which change no result.
        is_trusted = succeeded and all(is_standard(globals_of(part).get("__file__")) for part in group.modules.values())
        states = [*self._states, *(state for part in group.closure[:-1] for state in part.states)]
        written = [state for state in states if state.was_written()]
        is_contained = (
            import_settings() == self._settings
            and (is_trusted or self._outside_state() == before)
            and (is_trusted or all(_is_private(*pair, group) for pair in self._traps.registrations))
            and not (lists_subclasses or self._traps.has_left_traces)
        )
        if succeeded and is_contained and not written:
            self._hidden.update(group.modules)
            # Another way into a cycle might fail, so it is left to the real import.
            first = min(group.modules, key=lambda key: self._lessons.rank.get(key, sys.maxsize), default=name)
            self._entries[name] = self._entries[first] = group
            return
        self._lessons.barred.add(name)
        for state in written:
            state.undo_writes()
        # An extension module cannot be loaded afresh.
        can_drop = all(str(globals_of(part).get("__file__")).endswith(".py") for part in group.modules.values())
        if not is_contained or not can_drop or any(map(ModuleState.was_written, written)):
            self._lessons.save_for_restart(give_up=lists_subclasses)
            raise Impure(name)

    def _import(self, name: str, group: _Group) -> bool:
        spy = ("ignore", group, Warning, None, 0)
        warning_filters().insert(0, spy)
        self._is_loading = True
        try:
            with self._traps.watching(group.stamps):
                __import__(name)
        except BaseException:
            return False
        finally:
            self._is_loading = False
            warning_filters()[:] = [rule for rule in warning_filters() if rule is not spy]
        return True

    def _take_out(self, group: _Group) -> None:
        """Give the group all that is new, and hide it with what it has imported."""
        group.closure[:0] = self._shown
        self._shown, self._started = [], []
        for name, module in sys.modules.items():
            if name not in self._visible and name not in self._hidden:
                group.modules[name] = module
        for name, module in group.modules.items():
            package, _, attribute = name.rpartition(".")
            if package not in group.modules and globals_of(sys.modules.get(package)).get(attribute) is module:
                group.attributes.append((sys.modules[package], attribute, module))
            group.states.append(ModuleState(module, self._seen))
        for part in group.closure:
            part.hide()

    def _outside_state(self) -> object:
        logging = self._visible.get("logging") or self._hidden.get("logging")
        return interpreter_state(), logging_state(logging), warning_filters()[:]


def _is_private(abstract: type, subclass: type, group: _Group) -> bool:
    """Whether `abstract.register(subclass)` only changes answers about the group's own classes."""
    ancestors = [kind for kind in abstract.__mro__ if isinstance(kind, abc.ABCMeta) and kind is not abc.ABC]
    return subclass.__module__ in group.modules or all(kind.__module__ in group.modules for kind in ancestors)


def _lists_subclasses(modules: "dict[str, ModuleType]") -> bool:
    """Whether any of them could find the classes of a hidden module through `__subclasses__`."""
    for module in modules.values():
        path = globals_of(module).get("__file__")
        if not is_standard(path) and str(path).endswith(".py"):
            with open(str(path), "rb") as source:
                if b".__subclasses__" in source.read():
                    return True
    return False
