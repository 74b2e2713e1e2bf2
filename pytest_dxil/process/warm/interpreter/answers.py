"""With `lit_preload`, the server works out two kinds of answer that each command would work out for itself."""

import _abc  # type: ignore[import-not-found]
import abc
import gc
import os
import sys

assert sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_MANY_DESCENDANTS = 12


class Subclasses:
    """To say that a class is no subclass of an abstract one, Python asks every descendant of that one in turn.

    Each preloaded module makes that walk longer. So commands report what they had to walk for, and the server asks
    Python the same, which keeps the answer until a class is registered. Classes go by their ids, which a fork keeps.
    """

    def __init__(self) -> None:
        self._classes: dict[int, type] = {}
        self._descendants: dict[int, int] = {}
        self._large: list[type] = []
        self._questions: dict[tuple[int, int], None] = {}
        self._add([object])

    def survey(self) -> None:
        """Add the classes that were made since the collector was last frozen. One of them may have been registered."""
        self._add([item for item in gc.get_objects() if issubclass(type(item), type)])
        self.answer(list(self._questions))

    def asked(self) -> list[tuple[int, int]]:
        """In a command: each class that was found to be no subclass of a large one, with the topmost such."""
        refusals = {id(kind): {id(ref()) for ref in _abc._get_dump(kind)[2]} for kind in self._large}
        found = [
            (key, id(kind))
            for kind in self._large
            for key in refusals[id(kind)].difference(*[refusals.get(id(base), ()) for base in kind.__bases__])
        ]
        return [question for question in found if question[0] in self._classes and question not in self._questions]

    def answer(self, questions: "Iterable[tuple[int, int]]") -> None:
        for question in questions:
            kind, abstract = map(self._classes.get, question)
            if kind is not None and isinstance(abstract, abc.ABCMeta):  # It may be from a server before this one.
                self._questions[question] = None
                try:  # noqa: SIM105
                    issubclass(kind, abstract)
                except Exception:  # A `__subclasshook__` may raise, and will again in the command.
                    pass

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


def remember_entry_points() -> list[str]:
    """Finding plugins reads a file of every installed package, and some tools do that several times in a run.

    Return the files and folders on which the answer depends.
    """
    module: Any = sys.modules.get("importlib.metadata")
    if not module or not all(map(os.path.isabs, sys.path)):
        return []
    folders, finders, find = sys.path[:], sys.meta_path[:], module.entry_points
    files = [
        os.path.join(folder, name, "entry_points.txt")
        for folder in filter(os.path.isdir, folders)
        for name in os.listdir(folder)
        if name.lower().endswith((".dist-info", ".egg-info"))
    ]
    try:
        found = find()
    except Exception:  # A damaged package is for the commands to report.
        return []
    groups = {group: found.select(group=group) for group in found.groups}

    def entry_points(**selection: object) -> object:
        known = groups.get(selection.get("group"))
        if known and (sys.path, sys.meta_path) == (folders, finders):
            return known.select(**selection)
        return find(**selection)

    module.entry_points = entry_points
    return folders + files
