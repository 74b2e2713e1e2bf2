"""`dxc` and `dxopt`, through DXC's library. A compile is replayed in its optimizer, which can stop anywhere."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_dxil.checks.ir import without_comment
from pytest_dxil.checks.ir_diff import Code
from pytest_dxil.checks.read import parts_of
from pytest_dxil.compilers.compiler import Blame, Compiler, Ending, History, Kind, Pass, Stage, limit_after_hang
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, CompilerHung, Driver, ending_of
from pytest_dxil.compilers.dxc_pipeline import Invocation, Pipeline, flags_of, flags_to_pause, flags_to_run_alone
from pytest_dxil.dxc.options import Option, Options
from pytest_dxil.errors import InputError, os_error_as

IN_FRONT_END = "in the front end"
ONLY_FRONT_END = ("fcgl", "ast-dump", "ast-dump-implicit", "verify", "P", "M", "Odump")
"""With these options DXC runs no pass."""
WITHOUT_LOCATIONS = "-fdisable-loc-tracking"
"""Even without -Zi the front end gives every instruction its file and line."""
_TRIES = 3
_SHOW = "-print-module:next"
_SHOWN = re.compile(r"^MODULE-PRINT next\n", re.MULTILINE)
_BANNER = re.compile(r"\*\*\* IR Dump (Before|After) .*?\(([^()\n]+)\) \*\*\*")
_SPIRV_BANNER = re.compile(r"^; IR (?:before pass (.*)|after last pass)\n", re.MULTILINE)
_NOTE = re.compile(r"^note: at '(.*)' in block '.*' of function '(.*)'|^  (\S.*)", re.MULTILINE)
_INCIDENTAL = re.compile(r'%(?:[-\w$.]+|"[^"]*")|, ![\w.]+ !\d+| #\d+')


class Dxopt(Compiler):
    """A list of passes on a module."""

    name = "dxopt"
    family = "dxopt"
    suffix = ".ll"
    input = ""

    def __init__(self, driver: Driver, source: bytes, flags: Sequence[str], expected: Ending | None = None) -> None:
        self.driver, self._source, self.expected = driver, source, expected
        self.argv = ("dxopt", *flags)

    @property
    def source(self) -> bytes:
        return self._source

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(
            "\n".join(flag for flag in self.argv[1:] if flag != "-S" and not flag.startswith("-print-module"))
        )

    @property
    def module(self) -> bytes:
        """What the first pass is given."""
        return self.source

    def reading(self, source: bytes, arguments: Sequence[str] | None = None) -> Dxopt:
        return Dxopt(self.driver, source, self.argv[1:] if arguments is None else arguments)

    def run(self, *more: str) -> Ending:
        return self.driver.run_passes(self.source, [*self.argv[1:], *more])

    def passes(self) -> list[Pass]:
        invocations = enumerate(self.pipeline.invocations)
        return [Pass(each.name, "", index, index, each.selector.removeprefix("-p ")) for index, each in invocations]

    def history(self) -> History:
        return self._replayed

    def verify(self) -> Pass | None:
        """DXC's verifier skips the bodies of functions, so the IR counts as broken if its parser refuses it."""
        breaking = None
        for stage in reversed(self._replayed.stages):
            if self.driver.run_passes(stage.after.encode(), []).kind is Kind.SUCCESS:
                return breaking
            breaking = stage.maker
        is_sound_at_first = self.driver.run_passes(self._replayed.start.encode(), []).kind is Kind.SUCCESS
        return breaking if is_sound_at_first else None

    def blame(self) -> Blame | None:
        if self._ending.kind is Kind.SUCCESS:
            return None
        if not self._failing:
            raise InputError(f"{self.name} {self._ending.kind.value}, but not when its passes are run one by one")
        return Blame(
            self.name, self._ending, self._failing, self.verify(), is_confirmed=self._failing.number is not None
        )

    def stopped(self, at: Pass) -> tuple[Ending, Ending] | None:
        if at.number is None:
            return None
        before, after = (self.replay(count, _SHOW) for count in (at.number, at.number + 1))
        return replace(before, output=_last_print(before)), replace(after, output=_last_print(after))

    def pause(self, at: Pass) -> Compiler:
        if at.number is None:
            raise InputError(f"the pass {at} cannot be run alone")
        before, invocation = self.pipeline.invocations[: at.number], self.pipeline.invocations[at.number]
        try:
            paused = self.paused_after(before)
        except (CompilerFailed, CompilerHung):
            raise InputError(f"{self.name} cannot be paused before the pass {at}") from None
        return Dxopt(self.driver, paused.encode(), flags_to_run_alone(invocation, before))

    def paused_after(self, before: list[Invocation]) -> str:
        """Return the IR after the first passes of the pipeline, as the pause left it. Raises as a driver does."""
        is_lowered = any(each.name == "dxilgen" for each in before)
        # Pausing a high-level module fails if it has subobjects, which no pass reads.
        module = self.module if is_lowered else re.sub(rb"(?m)^!dx\.subobjects = .*", b"", self.module)
        return self.driver.optimize(module, [*flags_to_pause(before), "-S"])

    def replay(self, count: int, *more: str) -> Ending:
        """Run the first passes of the pipeline."""
        return self.driver.run_passes(self.module, [*flags_of(self.pipeline.invocations[:count]), *more])

    @functools.cached_property
    def _ending(self) -> Ending:
        # A crash that comes from damaged memory may not come each time.
        runs = (self.run() for _ in range(_TRIES if self.expected and self.expected.kind is Kind.CRASH else 0))
        ending = self._checked(next((each for each in runs if each.kind is Kind.CRASH), None) or self.run())
        if ending.kind is Kind.HANG and (seconds := self.driver.seconds):
            self.driver = self.driver.limited(limit_after_hang(seconds))
        return ending

    @functools.cached_property
    def _failing(self) -> Pass | None:
        """The pass that does not come to its end."""
        if self._ending.kind in (Kind.SUCCESS, Kind.INVALID):
            return None
        return self._replay_failing()

    def _replay_failing(self) -> Pass | None:
        index, again = self._first_failing(len(self.pipeline.invocations))
        # What is a diagnostic in a compile may be fatal in the optimizer, which has nobody to report it to.
        repeats = again.kind is self._ending.kind or (self._ending.kind, again.kind) == (Kind.ERROR, Kind.CRASH)
        return self.passes()[index] if repeats and self.replay(index).kind is Kind.SUCCESS else None

    def _first_failing(self, count: int, *more: str) -> tuple[int, Ending]:
        """Return which of the first `count` passes fails, and how. The optimizer prints nothing once one does."""
        endings: dict[int, Ending] = {}

        def fails(index: int) -> bool:
            endings[index] = self.replay(index + 1, *more)
            return endings[index].kind is not Kind.SUCCESS

        index = bisect.bisect_left(range(count), True, key=fails)
        return index, endings.get(index, Ending(Kind.SUCCESS))

    @functools.cached_property
    def _replayed(self) -> History:
        passes, cut = self.passes(), ""
        count = len(passes) if self._failing is None or self._failing.number is None else self._failing.number
        if (prints := self.prints(count)) is None:
            count, ending = self._first_failing(count, _SHOW)
            if count == len(passes) or (prints := self.prints(count)) is None:
                raise InputError(f"DXC's optimizer cannot run the passes one by one: {ending.said}")
            cut = f"before {passes[count]}, which fails in DXC's optimizer"
        history = _history_of(passes, prints)
        history.cut = cut
        return history

    def prints(self, count: int) -> list[str] | None:
        """Return the IR before the first pass and after each of the first `count`, or None if they fail."""
        invocations = self.pipeline.invocations[:count]
        prepasses = sum(each.is_prepass for each in invocations)
        flags = [flag for each in invocations[prepasses:] for flag in (each.flag, _SHOW)]
        first, rest = self.replay(0, _SHOW), self.replay(prepasses, _SHOW, *flags)
        if first.kind is not Kind.SUCCESS or rest.kind is not Kind.SUCCESS:
            return None
        prints, later = [_last_print(first)], _SHOWN.split(rest.output)[1:]
        for index in range(1, prepasses):  # The optimizer cannot print between these, so each needs a run of its own.
            prints.append(prints[-1] if prints[-1] == later[0] else _last_print(self.replay(index, _SHOW)))
        return prints + later if prepasses else later


class Dxc(Dxopt):
    name = "DXC"
    family = "dxc"
    suffix = ".hlsl"
    origin = "the front end"

    def __init__(self, driver: Driver, words: Sequence[str], cwd: str | Path, expected: Ending | None = None) -> None:
        """`words` are the arguments of `dxc`, with its input."""
        self.driver, self.cwd, self.expected = driver, Path(cwd), expected
        self._content: bytes | None = None
        """What stands in for that of the input."""
        self.options = Options([word for word in words if word != "2>&1"])  # DXC's harness has no shell.
        if not self.options.input or self.options.has("link", "dumpbin", "recompile"):
            raise InputError("this dxc compiles no source")
        self.input = self.options.input
        self.argv = ("dxc", *library_words(self.options.items), self.input)

    @property
    def source(self) -> bytes:
        with os_error_as("cannot be read", self.input):
            return (self.cwd / self.input).read_bytes() if self._content is None else self._content

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        if mode := next((name for name in (*ONLY_FRONT_END, "spirv") if self.options.has(name)), ""):
            raise InputError(f"with -{mode} DXC runs none of LLVM's passes")
        return Pipeline(self._front_end("-Odump"))

    @functools.cached_property
    def module(self) -> bytes:
        return self._front_end("-fcgl").encode()

    def reading(self, source: bytes, arguments: Sequence[str] | None = None) -> Dxc:
        other = Dxc(self.driver, self.argv[1:] if arguments is None else arguments, self.cwd)
        other._content = source
        return other

    def run(self, *more: str) -> Ending:
        words = [*self.argv[1:-1], *more]
        return ending_of(lambda: self.driver.compile(self.input, self._content, words, self.cwd.absolute()))

    def passes(self) -> list[Pass]:
        return (
            [maker for maker, _ in self._spirv_prints if maker.name] if self.options.has("spirv") else super().passes()
        )

    def history(self) -> History:
        return self._spirv_history if self.options.has("spirv") else self._replayed

    def verify(self) -> Pass | None:
        if self.options.has("spirv"):
            return None
        return super().verify() or self._first_invalid()

    def blame(self) -> Blame | None:
        ending = self._ending
        if ending.kind is Kind.SUCCESS:
            return None
        if self._fails_in_front_end:
            return Blame(self.name, ending, place=IN_FRONT_END)
        if self.options.has("spirv"):
            # The library returns its prints with its diagnostics, so a crash takes them with it.
            last = self._spirv_prints[-1][0] if self._spirv_prints else Pass("")
            return Blame(self.name, ending, last if last.name else None, place="after its front end, in SPIRV-Tools")
        if ending.kind is not Kind.INVALID:
            return super().blame()
        if not (breaking := self.verify()):
            dxilgen = next((each for each in self.passes() if each.name == "dxilgen"), None)
            if dxilgen and self._complains_after(dxilgen):
                raise InputError("DXC fails validation from the first DXIL on: look at the front end, and at dxilgen")
            raise InputError("DXC fails validation, but no pass is seen to bring the fault in")
        note = _NOTE.search(ending.said)
        function = note[2] or "" if note else ""
        return Blame(self.name, ending, breaking=replace(breaking, function=function), is_confirmed=True)

    @property
    def has_debug_info(self) -> bool:
        return self.options.has("Zi", "Zs")

    def _front_end_error(self, ending: Ending) -> InputError:
        return CompilerFailed(f"DXC {ending.kind.value} {IN_FRONT_END}:\n{ending.said}")

    def _front_end(self, mode: str) -> str:
        ending = self.run(mode) if self.has_debug_info else self.run(WITHOUT_LOCATIONS, mode)
        if ending.kind is not Kind.SUCCESS:
            raise self._front_end_error(ending)
        return ending.output

    @functools.cached_property
    def _fails_in_front_end(self) -> bool:
        kind = self._ending.kind
        if kind is Kind.SUCCESS or self.options.has(*ONLY_FRONT_END):
            return kind is not Kind.SUCCESS
        return self.run("-fcgl").kind is kind and not (self.options.has("spirv") and self.run("-Vd").kind is not kind)

    @functools.cached_property
    def _spirv_prints(self) -> list[tuple[Pass, str]]:
        """Each pass with the module that it is given, and at the end a pass without a name with the result."""
        parts = _SPIRV_BANNER.split(self._checked(self.run("-fspv-print-all")).said)[1:]
        return [(Pass(name or ""), text) for name, text in zip(parts[::2], parts[1::2], strict=True)]

    @functools.cached_property
    def _spirv_history(self) -> History:
        if not self._spirv_prints:
            raise InputError("DXC shows no pass of SPIRV-Tools")
        return _history_of(*zip(*self._spirv_prints, strict=True))

    def _replay_failing(self) -> Pass | None:
        """A crash may depend on the state of memory, so the replay's answer is checked against a real compile."""
        suspect = super()._replay_failing()
        if self._ending.kind is not Kind.CRASH:
            return suspect
        if suspect and (seen := self._unfinished("-print-before", suspect.name, "-print-after", suspect.name)):
            return replace(suspect, function=seen.function)
        seen = self._unfinished("-print-before-all", "-print-after-all")
        later = self.passes()[(suspect.number or 0) + 1 if suspect else 0 :]
        return seen if seen and seen.name in (each.name for each in later) else suspect

    def _unfinished(self, *printing: str) -> Pass | None:
        """Return the pass that a compile announces and does not finish."""
        crash = self.run(*printing)
        banners = list(_BANNER.finditer(crash.said)) if crash.kind is Kind.CRASH else []
        if not banners or banners[-1][1] == "After":
            return None
        names = [name for name in parts_of(crash.said[banners[-1].end() :]) if name]
        return Pass(banners[-1][2], names[0] if len(names) == 1 else "")

    def _first_invalid(self) -> Pass | None:
        """Return the pass from which on the validator has its complaint. It runs LLVM's verifier too."""
        stages = self._replayed.stages
        lowered = next((index for index, stage in enumerate(stages) if stage.maker.name == "dxilgen"), len(stages))
        suspect = None
        for stage in reversed(stages[lowered:]):
            complains = self._complains_after(stage.maker)
            if complains is False and (suspect or self._ending.kind is not Kind.INVALID):
                return suspect
            suspect = stage.maker if complains else suspect
        if not suspect or suspect.name != "dxilgen" or self._ending.kind is not Kind.INVALID:
            return None
        # The validator reads only DXIL. Before that, all that can be followed is the instruction that it names.
        note = _NOTE.search(self._ending.said)
        return next(self._writers_of(note[1] or note[3]), None) if note else None

    def _complains_after(self, maker: Pass) -> bool | None:
        """Return None if the validator cannot read the module at this point."""
        try:
            said = self.driver.validate(self.paused_after(self.pipeline.invocations[: maker.index + 1]).encode())
        except (CompilerFailed, CompilerHung):
            return None
        if said is None:
            return None
        complaint = Ending(Kind.INVALID, said)
        if self._ending.kind is not Kind.INVALID:  # Unfinished DXIL breaks many rules, but must be valid LLVM IR.
            return "Module bitcode is invalid" in complaint.said
        return bool(complaint.errors) and self._ending.is_like(complaint)

    def _writers_of(self, instruction: str) -> Iterator[Pass]:
        """Yield the passes that wrote a line like `instruction` where there was none, the last first."""
        wanted = _INCIDENTAL.sub("", without_comment(instruction)).strip()

        def has_it(text: str) -> bool:
            return any(_INCIDENTAL.sub("", line).strip() == wanted for line in Code(text).lines)

        return (each.maker for each in self._replayed.stages[::-1] if has_it(each.after) and not has_it(each.before))


def library_words(options: Iterable[Option]) -> list[str]:
    """Return the options as the library takes them, without those that write a file or print each pass."""
    words: list[str] = []
    for option in options:
        if option.name == "T":  # The executable raises old profiles; the library does not.
            words += ["-T", re.sub(r"^([a-z]s)_[45]_\d$", r"\1_6_0", option.values[0])]
        elif option.core_words and not re.fullmatch(r"F[a-z]+|print-.*", option.name):
            words += ["-" + option.core_words[0][1:], *option.core_words[1:]]
    return words


def _history_of(passes: Sequence[Pass], prints: Sequence[str]) -> History:
    """`prints` has the IR before each pass, and then after the last."""
    history = History(prints[0])
    for maker, (before, after) in zip(passes, itertools.pairwise(prints), strict=False):
        if before != after and maker.name:
            history.add(Stage(maker, before, after))
    return history


def _last_print(ending: Ending) -> str:
    return _SHOWN.split(ending.output)[-1]
