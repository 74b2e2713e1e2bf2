"""The methods of dataclasses, which the server compiles once for all commands."""

import marshal
import sys

assert sys.platform == "linux"

from pytest_dxil.process.warm.interpreter.watch import file_of, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_TEXTS = 10_000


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
