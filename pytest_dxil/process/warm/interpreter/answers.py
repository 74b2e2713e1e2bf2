"""Answers of the standard library that the server works out once, since every command would get the same."""

import _abc  # type: ignore[import-not-found]
import abc
import gc
import marshal
import sys

assert sys.platform == "linux"

from pytest_dxil.process.warm.interpreter.watch import file_of, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_MANY_DESCENDANTS = 12
_MOST_TEXTS = 10_000


class Subclasses:
    """To say that a class is no subclass of an abstract one, Python asks every descendant of that one in turn.

    Each preloaded module makes that walk longer. So with `lit_preload`, commands report what they had to walk for. The
    server asks Python the same, which keeps the answer until a class is registered. Classes go by their ids.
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


class CompiledMethods:
    """`dataclasses` writes each method of a class as a text and compiles it, which is much of a late import's time.

    Commands report the texts that they had to compile, and the server compiles them too. Code depends on nothing else.
    """

    def __init__(self) -> None:
        self._code: dict[str, bytes] = {}
        self.missed: list[str] = []
        """In a command: the texts that the server did not have."""

    def install(self) -> None:
        known, missed, run = self._code, self.missed, exec

        class Exec:
            # Python calls it for a text that we lack, so an error's traceback has no frame of ours.
            __init__ = property(lambda _: exec)

            def __new__(cls, text: str, *namespaces: "Any") -> "Any":
                if text in known and exec is run:
                    return run(marshal.loads(known[text]), *namespaces)
                missed.append(text)
                return object.__new__(cls)

        module = sys.modules.get("dataclasses")
        if module and is_standard(file_of(module)):
            vars(module).setdefault("exec", Exec)

    def add(self, texts: list[str]) -> None:
        for text in texts[: _MOST_TEXTS - len(self._code)]:
            try:  # noqa: SIM105
                self._code[text] = marshal.dumps(compile(text, "<string>", "exec"))
            except Exception:  # It will fail again in the command.
                pass
