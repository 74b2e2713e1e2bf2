"""Works out once, in the server, answers that each command would otherwise work out for itself."""

import _abc
import abc
import os
import sys

from pytest_dxil.tools.warm.interpreter.state import import_settings
from pytest_dxil.tools.warm.stamps import Stamps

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
        self._large: list[abc.ABCMeta] = []

    def survey(self) -> None:
        classes = [object]
        self._classes = {}
        for kind in classes:
            for child in type.__subclasses__(kind):
                if id(child) not in self._classes:
                    self._classes[id(child)] = child
                    classes.append(child)
        descendants: dict[int, int] = {}
        for kind in classes:
            for ancestor in kind.__mro__[1:-1] if isinstance(kind, abc.ABCMeta) else ():
                descendants[id(ancestor)] = descendants.get(id(ancestor), 0) + 1
        large = [self._classes[key] for key, count in descendants.items() if count >= _MANY_DESCENDANTS]
        self._large = [kind for kind in large if type(kind).__subclasscheck__ is abc.ABCMeta.__subclasscheck__]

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
        if not self._module or not all(map(os.path.isabs, sys.path)):
            self._module = None
            return
        self._stamps = Stamps()
        self._stamps.add(sys.path)
        for folder in filter(os.path.isdir, sys.path):
            packages = [name for name in os.listdir(folder) if name.lower().endswith((".dist-info", ".egg-info"))]
            self._stamps.add(os.path.join(folder, name, "entry_points.txt") for name in packages)
        self._find = self._module.entry_points
        self._all = self._find()

    def install(self) -> None:
        """In a command."""
        if not self._module:
            return
        settings = import_settings()

        def entry_points(**selection: object) -> object:
            if selection and import_settings() == settings and not self._stamps.changed():
                return self._all.select(**selection)
            return self._find(**selection)

        self._module.entry_points = entry_points
