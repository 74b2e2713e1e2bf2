"""Works out once, in the server, answers that each command would otherwise work out for itself."""

import _abc  # type: ignore[import-not-found]
import abc
import gc
import os
import sys

assert sys.platform == "linux"

from pytest_dxil.process.warm.interpreter.state import import_settings
from pytest_dxil.process.warm.stamps import Stamps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MANY_DESCENDANTS = 12


class SubclassAnswers:
    """To say that a class is no subclass of an abstract one, Python asks every descendant of that one in turn.

    Each module that is loaded early makes that walk longer. So commands report the questions that they had to walk
    for, and the server asks them once. Classes go by their ids, which a fork keeps.
    """

    def __init__(self) -> None:
        self._classes: dict[int, type] = {}
        self._descendants: dict[int, int] = {}
        self._large: list[type] = []
        self._add([object])

    def survey(self) -> None:
        """Add the classes that were made since the collector was last frozen."""
        self._add([item for item in gc.get_objects() if issubclass(type(item), type)])

    def _add(self, classes: list[type]) -> None:
        for kind in classes:
            if id(kind) in self._classes:
                continue
            self._classes[id(kind)] = kind
            classes += type.__subclasses__(kind)
            for base in kind.__mro__[1:-1] if isinstance(kind, abc.ABCMeta) else ():
                count = self._descendants[id(base)] = self._descendants.get(id(base), 0) + 1
                if count == _MANY_DESCENDANTS and type(base).__subclasscheck__ is abc.ABCMeta.__subclasscheck__:
                    self._large.append(base)

    def asked(self) -> list[tuple[int, int]]:
        """In a command: each class that was found to be no subclass of a large one, with the topmost such."""
        refusals = {id(kind): {id(ref()) for ref in _abc._get_dump(kind)[2]} for kind in self._large}
        return [
            (key, id(kind))
            for kind in self._large
            for key in refusals[id(kind)].difference(*[refusals.get(id(base), ()) for base in kind.__bases__])
        ]

    def answer(self, questions: list[tuple[int, int]]) -> None:
        for question in questions:
            kind, abstract = map(self._classes.get, question)
            if kind and isinstance(abstract, abc.ABCMeta):
                issubclass(kind, abstract)


class EntryPoints:
    """Finding plugins reads a file of every installed package, and some tools do that several times in a run."""

    def __init__(self) -> None:
        self._module: Any = sys.modules.get("importlib.metadata")
        if not self._module:
            return
        folders = [entry or "." for entry in sys.path]  # From another folder, a relative one has another stamp.
        self._stamps = Stamps()
        self._stamps.add(folders)
        for folder in filter(os.path.isdir, folders):
            packages = [name for name in os.listdir(folder) if name.lower().endswith((".dist-info", ".egg-info"))]
            self._stamps.add(os.path.join(folder, name, "entry_points.txt") for name in packages)
        self._find = self._module.entry_points
        found = self._find()
        self._groups = {group: found.select(group=group) for group in found.groups}

    def install(self) -> None:
        """In a command."""
        if not self._module:
            return
        settings = import_settings()

        def entry_points(**selection: object) -> object:
            known = self._groups.get(selection.get("group"))
            if known and import_settings() == settings and not self._stamps.changed():
                return known.select(**selection)
            return self._find(**selection)

        self._module.entry_points = entry_points
