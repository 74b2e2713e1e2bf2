"""`mlir-opt`, and the programs that are built on it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_dxil.checks.read import bare_name
from pytest_dxil.compilers.compiler import History, Kind, Pass, Trail
from pytest_dxil.compilers.executable import Executable, Print, without_options
from pytest_dxil.llvm import pipeline_text
from pytest_dxil.llvm.errors import LlvmError

# `Name (argument)` until LLVM 22, and `Name: argument{options}` since.
_BANNER = re.compile(
    r"^// -----// IR Dump (?P<side>Before|After) (?P<title>.*?)(?P<failed> Failed)?"
    r"(?: \((?P<old>[-\w]*)\)|: (?P<new>[-\w]*)(?:\{.*\})?(?P<failed_too> Failed)?)"
    r"(?: \('(?P<operation>[^']*)' operation(?:: (?P<symbol>@.*))?\))? //-+ //\n",
    re.MULTILINE,
)
_END = re.compile(r"\n\n\n|^\S.*: (?:error|warning|remark): ", re.MULTILINE)
_DUMPED = re.compile(r"^Pass Manager with \d+ passes:\n(.*?)\n\n", re.MULTILINE | re.DOTALL)
_PASS_FLAG = re.compile(r"^ {6}--([-\w]+)", re.MULTILINE)
_MOST_CANDIDATES = 6


class MlirOpt(Executable):
    family = "mlir-opt"
    suffix = ".mlir"
    printing = ("-mlir-print-ir-before-all", "-mlir-print-ir-after-all", "-mlir-disable-threading")
    whole_scope = ("-mlir-print-ir-module-scope",)
    has_nested_passes = True

    def trails(self, function: str | None) -> Iterator[Trail]:
        """With `-split-input-file` there are several modules, which may have functions of the same name."""
        prints, is_whole = self._scoped
        running, starts = list[Pass](), [0]
        for index, (last, each) in enumerate(itertools.pairwise(prints), 1):
            running = self._running_after(running, last)
            if is_whole and not running and each.text != last.text:
                starts.append(index)
        for start, end in itertools.pairwise([*starts, len(prints)]):
            yield self._history_of(prints[start:end], is_whole).trail(function)

    def verify(self) -> Pass | None:
        """A pass fails too if the IR is not valid after it. So it is the verifier's doing if it ends well without."""
        ending, prints = self._observed
        if ending.kind is Kind.HANG:
            return None
        verified, unverified = (self._printed(f"-verify-each={value}")[1] for value in ("true", "false"))
        broken = (
            one for one, other in zip(verified, unverified, strict=False) if one.has_failed and not other.has_failed
        )
        if not (first := next(broken, None)):
            return None
        is_expected = any(word.lstrip("-").startswith("verify-diagnostics") for word in self.argv)
        blamed = self._own(verified, first)
        return None if is_expected and blamed != self._failing(ending, prints) else blamed

    def _pause(self, at: Pass) -> Executable:
        source, flags = self._around(at)[0].text.encode() + b"\n", set(_PASS_FLAG.findall(self.run("--help").output))
        words = [word for word in without_options(self.argv, "pass-pipeline|p") if word not in (self.input, "-")]
        flags |= {"split-input-file", "verify-diagnostics", "emit-bytecode", "verify-each"}
        kept = [word for word in words if not word.startswith("-") or word.lstrip("-").partition("=")[0] not in flags]
        commands = (replace(self.command, argv=(*kept, f"-pass-pipeline={each}")) for each in self._spellings(at))
        return self._best(at, (MlirOpt(command, self.seconds, source=source) for command in commands))

    @functools.cached_property
    def _history(self) -> History:
        prints, is_whole = self._scoped
        history = self._history_of(prints, is_whole)
        for each in prints if is_whole else ():
            history.see(each.text)
        return history

    def _spellings(self, at: Pass) -> list[str]:
        """Return each place of the pass in the pipeline, with its options, inside the operations that it runs on."""
        dumped = _DUMPED.search(self.reading(b"").run("-dump-pass-pipeline").said)
        spellings = []
        with contextlib.suppress(LlvmError):
            elements = pipeline_text.parse(" ".join(dumped[1].split()) if dumped else "", is_mlir=True)
            places = pipeline_text.alone(elements)
            spellings = [str(nested) for leaf, nested in places if leaf.name.partition("{")[0] == at.name]
        # The inliner and its like run passes that the pipeline does not list.
        return list(dict.fromkeys([*spellings, f"any(any({at.name}))", f"any({at.name})"]))[:_MOST_CANDIDATES]

    def _prints(self, said: str) -> Iterator[Print]:
        running, indices = list[Pass](), itertools.count()
        for banner, following in itertools.pairwise([*_BANNER.finditer(said), None]):
            assert banner
            text = _END.split(said[banner.end() : following.start() if following else None], maxsplit=1)[0].strip("\n")
            if is_before := banner["side"] == "Before":
                header = re.match(r"\w+\.func [^@\n]*(@[^(]+)", text)
                function = banner["symbol"] if (banner["operation"] or "").endswith("func") else header and header[1]
                name = banner["old"] or banner["new"] or banner["title"]
                running.append(Pass(name, bare_name(function or ""), next(indices)))
            if running:
                maker = running[-1] if is_before else running.pop()
                yield Print(maker, is_before, text, banner.start(), bool(banner["failed"] or banner["failed_too"]))
