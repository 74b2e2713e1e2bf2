"""LLVM's `opt` and `llc`, and the programs that are built on them."""

from __future__ import annotations

import functools
import itertools
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from pytest_dxil.checks.read import parts_of
from pytest_dxil.compilers.compiler import MACHINE_CODE, Change, Ending, History, Kind, Pass, Stage, Trail
from pytest_dxil.compilers.executable import Executable, Print, option_values, without_options
from pytest_dxil.errors import InputError
from pytest_dxil.llvm import pipeline_text
from pytest_dxil.llvm.errors import LlvmError

_BANNER = re.compile(r"^(?:[#;] )?\*\*\* IR Dump (Before|After) (.*) \*\*\*(.*)\n?", re.MULTILINE)
_OLD_TITLE = re.compile(r"(?P<title>.*)(?<! on) \((?P<name>[a-z][-\w]*)\)")
_NEW_TITLE = re.compile(
    r"(?P<name>.+?) on (?:loop .* in function |\(?)(?P<function>[^\[,]*?)\)?(?:[\[,].*| \(invalidated\))?"
)
_NUMBERED = re.compile(r"^BISECT: running pass \((\d+)\) (.+?) on .*\n", re.MULTILINE)
# A pass may print too. These are the lines of the IR itself, outside its functions.
_IR = re.compile(
    r"^# Machine code .*?^# End machine code[^\n]*\n|^define [^\n]*\{\n.*?^\}\n"
    r"|^(?:[@!%$]|; (?:ModuleID|Function Attrs)|declare |attributes |source_filename |target |module asm )[^\n]*\n|^\n",
    re.MULTILINE | re.DOTALL,
)
_BROKEN = re.compile(r"Broken (?:function|module) found|^\*\*\* Bad machine code", re.MULTILINE)
_EXECUTING = re.compile(r"Executing Pass '(.+)' on (?:Function '(.*)')?")
_SHOWN_INSTRUCTION = re.compile(r"^\t(\w.*?)(?:\n +\W.*?)*?<MCInst #\d+ (\w+)", re.MULTILINE)
_UNNAMED_SCOPE = re.compile(r"^[({`]anonymous.*?::")
_VERIFIERS = ("VerifierPass", "verify", "machineverifier", "MachineVerifierPass")
_STOPS = "stop-before|stop-after"
_MOST_CANDIDATES = 12
_SEARCH_SECONDS = 120


class Llvm(Executable):
    """What the programs with LLVM's pass managers, the old and the new, have in common."""

    printing = ("-print-before-all", "-print-after-all", "-opt-bisect-limit=-1")
    whole_scope = ("-print-module-scope",)
    function_scope = ("-print-loop-func-scope",)
    suffix = ".ll"
    verifying: tuple[str, ...]

    def verify(self) -> Pass | None:
        if self._observed[0].kind is Kind.HANG:
            ending, prints = self._observed  # A second run would wait as long again.
        else:
            ending, prints = self._printed(*self.verifying)
        if not (complaint := _BROKEN.search(ending.said)):
            return None
        prints = [each for each in prints if each.position < complaint.start()]
        starts = [index for index, each in enumerate(prints) if each.is_before]
        if starts and self._is_verifier(verifier := prints[starts.pop()].maker):
            # The old pass manager verifies only now and then, so there must be one suspect alone.
            own = (index for index in reversed(starts) if prints[index].maker.function in ("", verifier.function))
            since = itertools.takewhile(lambda index: not self._is_verifier(prints[index].maker), own)
            suspects = [prints[index] for index in since if prints[index].text != prints[index + 1].text]
            return self._own(prints, suspects[0]) if len(suspects) == 1 else None
        last = next((each for each in reversed(prints) if each.is_before), None)
        return self._own(prints, last) if last and "found after pass" in ending.said else None

    def stopped(self, at: Pass) -> tuple[Ending, Ending] | None:
        """`-opt-bisect-limit` skips the later passes, but not those that are required."""
        stages = self.history().stages if self._observed[0].kind is Kind.SUCCESS else []
        if at.number is None or any(each.maker.number is None and each.maker.index > at.index for each in stages):
            return None
        return self._limited(at.number - 1), self._limited(at.number)

    def trails(self, function: str | None) -> Iterator[Trail]:
        """No pass prints assembly. So that is seen by skipping all the passes that can be skipped, from one on."""
        if not self._makes_assembly:
            yield self.history().trail(function)
            return
        makers = [each for each in self.passes() if each.number and (not function or each.function in ("", function))]
        stages = (each.stage for each in self.history().changes if each.function and function in (None, each.function))
        required = [each.maker for each in stages if each and not each.maker.number and MACHINE_CODE not in each.after]
        deadline = time.monotonic() + _SEARCH_SECONDS

        @functools.cache
        def output(count: int) -> str:
            if time.monotonic() > deadline:
                raise InputError(f"{_SEARCH_SECONDS} s are not enough to try {len(makers)} passes")
            limit = -1 if count == len(makers) else (makers[count].number or 0) - 1
            if (ending := self._limited(limit)).kind is not Kind.SUCCESS:
                raise InputError(f"{self.name} {ending.kind.value} with -opt-bisect-limit={limit}")
            return ending.output if function is None else parts_of(ending.output).get(function, "")

        def between(start: int, end: int) -> Iterator[Change]:
            if output(start) == output(end):
                return
            if end - start == 1:
                stage = Stage(makers[start], output(start), output(end))
                change = Change(str(stage.maker), function or "", stage.before, stage.after, stage)
                if later := next((each for each in required if each.index > stage.maker.index), None):
                    change = change._replace(maker=f"{stage.maker} or in {later}, which cannot be skipped", stage=None)
                yield change
            else:
                yield from between((start + end) // 2, end)
                yield from between(start, (start + end) // 2)

        yield Trail(output(len(makers)), between(0, len(makers)), is_stopped=True)

    @property
    def _makes_assembly(self) -> bool:
        return False

    def _as_text(self) -> Executable:
        """Return the command that prints what this one may write in binary."""
        raise NotImplementedError

    def _limited(self, limit: int) -> Ending:
        return self._as_text().run(*self._spelt([f"-opt-bisect-limit={limit}"]))

    def _failing(self, ending: Ending, prints: list[Print]) -> Pass | None:
        """An analysis of the old pass manager has no banner, and a hang dumps no stack."""
        if (failing := super()._failing(ending, prints)) or ending.kind is not Kind.HANG:
            return failing
        again = self.run(*self._spelt(["-debug-pass=Executions"]))
        last = _EXECUTING.search(again.said, again.said.rfind("\n[")) if again.kind is Kind.HANG else None
        return Pass(last[1], last[2] or "") if last else None

    def _is_verifier(self, maker: Pass) -> bool:
        return maker.name in _VERIFIERS

    def _prints(self, said: str) -> Iterator[Print]:
        maker = Pass("")
        for banner, following in itertools.pairwise([*_BANNER.finditer(said), None]):
            assert banner
            end = following.start() if following else len(said)
            text = "".join(_IR.findall(said, banner.end(), end)).strip("\n")
            if banner[1] == "Before" and (old := _OLD_TITLE.fullmatch(banner[2])):
                # The old pass manager numbers a pass after its first print, and names no function in the banner.
                numbered = _NUMBERED.search(said, banner.end(), end)
                title = old["title"] if old["name"].endswith("-isel") else ""
                function = _only_function(banner[3], text)
                maker = Pass(old["name"], function, maker.index + 1, int(numbered[1]) if numbered else None, title)
            elif banner[1] == "Before":
                new = _NEW_TITLE.fullmatch(banner[2])
                numbered = new and _NUMBERED.match(said, said.rfind("\n", 0, max(banner.start() - 1, 0)) + 1)
                name = numbered[2] if numbered else _UNNAMED_SCOPE.sub("", new["name"]) if new else banner[2]
                function = new["function"] if new else ""
                maker = Pass(name, function, maker.index + 1, int(numbered[1]) if numbered else None)
            yield Print(maker, banner[1] == "Before", text, banner.start())

    def _stage(self, history: History, maker: Pass, before: str, after: str) -> Stage:
        """A function's first machine code takes the place of its IR."""
        known = history.text_of(maker.function)
        return Stage(maker, known if before.startswith(MACHINE_CODE) and known.startswith("define") else before, after)

    def _module_before(self, at: Pass) -> bytes:
        before = self._around(at)[0].text
        if not before.startswith("; ModuleID"):
            if before.startswith(MACHINE_CODE) or at.number is None or self._makes_assembly:
                raise InputError(f"{self.name} does not show the module that the pass {at} is given")
            before = self._limited(at.number - 1).output
        return before.encode() + b"\n"

    def _spellings(self, at: Pass) -> Iterator[str]:
        """Yield the pipelines that may be this pass alone. A plugin's pass may be shown by the name of its class."""
        printed = self.run(*self._spelt(["-print-pipeline-passes"])).output
        others = {each.name for each in self.passes()}
        named, unknown = [], []
        for text in (printed.partition("\n")[0], *option_values(self.argv, "passes|p")):
            counts: Counter[str] = Counter()
            try:
                for leaf in pipeline_text.leaves(pipeline_text.parse(text)):
                    counts[name := leaf.name.partition("<")[0]] += 1
                    alone = pipeline_text.unparse(pipeline_text.split(text, name, counts[name])[1])
                    if name == at.name:
                        named.append(alone)
                    elif name not in others and name not in ("default", "require", "invalidate", "verify"):
                        unknown.append(alone)
            except LlvmError:
                continue
        yield from list(dict.fromkeys(named + unknown[::-1]))[:_MOST_CANDIDATES]


class Opt(Llvm):
    family = "opt"
    verifying = ("-verify-each",)

    def _pause(self, at: Pass) -> Executable:
        source, names = self._module_before(at), {each.name for each in self.passes()}
        words = [word for word in without_options(self.argv, "passes|p") if word != self.input]
        kept = [word for word in words if not re.fullmatch(r"--?(?:O[0-3sz]|S|disable-output)|-", word)]
        if any(word.startswith("-") and word.lstrip("-") in names for word in kept):
            kept = [word for word in kept if not word.startswith("-") or word.lstrip("-") not in names]
            choices: Iterator[str] = iter([f"-{at.name}"])
        else:
            choices = (f"-passes={each}" for each in self._spellings(at))
        commands = (replace(self.command, argv=(*kept, "-S", choice)) for choice in choices)
        return self._best(at, (Opt(command, self.seconds, source=source) for command in commands))

    def _as_text(self) -> Executable:
        return self.with_argv([*self.argv, "-S"])


class Llc(Llvm):
    """The passes print machine code in another form than a `.mir` file has, so that is seen by stopping `llc`."""

    family = "llc"
    verifying = ("-verify-machineinstrs",)

    def trails(self, function: str | None) -> Iterator[Trail]:
        for trail in super().trails(function):
            yield trail._replace(is_stopped=True)

    def instruction_of(self, function: str, line: str, nth: int) -> tuple[str, int] | None:
        shown = parts_of(self._as_text().run("-asm-show-inst").output).get(function, "")
        instructions = _SHOWN_INSTRUCTION.findall(shown)
        words = line.split()
        own = [index for index, (text, _) in enumerate(instructions) if text.split()[: len(words)] == words][nth:]
        if not own:
            return None
        opcode = instructions[own[0]][1]
        peers = [index for index, (_, each) in enumerate(instructions) if each == opcode]
        machine_code = self.history().text_of(function).split("\n")
        places = [index for index, each in enumerate(machine_code) if opcode in each.partition(";")[0].split()]
        # An instruction that the printer expands or encodes otherwise has no line of its own.
        return (opcode, places[peers.index(own[0])]) if len(places) == len(peers) else None

    def stopped(self, at: Pass) -> tuple[Ending, Ending] | None:
        return self._stop(at, "before"), self._stop(at, "after")

    def _pause(self, at: Pass) -> Executable:
        before = self._stop(at, "before")
        if before.kind is not Kind.SUCCESS:
            raise InputError(f"{self.name} cannot be stopped before the pass {at}")
        words = without_options(self.argv, f"{_STOPS}|start-before|start-after|run-pass|filetype|x")
        kept = [word for word in words if word not in (self.input, "-")]
        is_on_machine_code = self._around(at)[0].text.startswith(MACHINE_CODE) and not at.title
        choice = (
            [f"-run-pass={at.name}"] if is_on_machine_code else [f"-start-before={at.name}", f"-stop-after={at.name}"]
        )
        alone = Llc(replace(self.command, argv=(*kept, "-x=mir", *choice)), self.seconds, source=before.output.encode())
        alone.suffix = ".mir"
        return self._best(at, iter([alone]))

    @property
    def _makes_assembly(self) -> bool:
        return not option_values(self.argv, f"{_STOPS}|run-pass")

    def _as_text(self) -> Executable:
        return self.with_argv(without_options(self.argv, "filetype"))

    @functools.cached_property
    def _history(self) -> History:
        if self._makes_assembly or self._observed[0].kind is not Kind.SUCCESS:
            return self._history_of(*self._scoped)
        if not (prints := self._observed[1]):
            return History(self.run().output)
        changing = [old.maker for old, new in itertools.pairwise(prints) if not new.is_before and old.text != new.text]
        history = History(self._stop(prints[0].maker, "before").output)
        # A stop holds for all functions, so the passes are taken in the order in which the first function meets them.
        makers = {self._instances[each.index]: each for each in changing}
        for maker in (makers[each] for each in dict.fromkeys(self._instances) if each in makers):
            before, after = self._stop(maker, "before"), self._stop(maker, "after")
            if before.kind is after.kind is Kind.SUCCESS:
                history.add(Stage(replace(maker, function=""), before.output, after.output))
        return history

    @functools.cached_property
    def _instances(self) -> list[tuple[str, int]]:
        """For each of `passes`, its name and how often the pipeline has had that pass before."""
        counts: Counter[tuple[str, str]] = Counter()
        instances = []
        for maker in self.passes():
            instances.append((maker.name, counts[maker.name, maker.function]))
            counts[maker.name, maker.function] += 1
        return instances

    def _stop(self, at: Pass, side: str) -> Ending:
        if at.index < 0:
            return Ending(Kind.ERROR)
        name, instance = self._instances[at.index]
        words = without_options(self.argv, f"{_STOPS}|filetype")
        if listed := [each for value in option_values(words, "run-pass") for each in value.split(",")]:
            places = [index for index, each in enumerate(listed) if each == name][instance : instance + 1]
            if not places:
                return Ending(Kind.ERROR)
            chosen = ",".join(listed[: places[0] + (side == "after")]) or "none"
            return self.with_argv(without_options(words, "run-pass")).run(f"-run-pass={chosen}")
        return self.with_argv(words).run(f"-stop-{side}={name},{instance}")


def _only_function(remark: str, text: str) -> str:
    """Return the function that a print is about, from the remark after its banner or else from its text."""
    if named := re.search(r"\(function: (.*)\)", remark) or re.match(f"{MACHINE_CODE}(.+?): ", text):
        return named[1]
    names = [] if text.startswith("; ModuleID") else [name for name in parts_of(text) if name]
    return names[0] if len(names) == 1 else ""
