"""Parses what stands between `[[#` and `]]`.

block   = ["%" ["#"] ["." precision] [conversion] ","] [name ":"] ["=="] [sum]
sum     = operand (("+" | "-") operand)*
operand = number | name | "(" sum ")" | function "(" sum "," sum ")"
"""

from __future__ import annotations

import re
from typing import NamedTuple

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.bounds import MAX_NESTING
from pytest_dxil.filecheck.source import Fault
from pytest_dxil.filecheck.variables import (
    FUNCTIONS,
    LINE,
    NAME,
    Expression,
    Format,
    Use,
    Variable,
    Variables,
    read_integer,
    read_name,
)
from pytest_dxil.limits import LimitExceeded

_NUMBER = re.compile(rb"(-?)(?:0[xX]([0-9a-fA-F]*)|0[bB]([01]*)|0(?:o|(?=[0-9]))([0-7]*)|([0-9]+))")
_BASES = {2: 16, 3: 2, 4: 8, 5: 10}
_DECIMAL = re.compile(rb"(-?)()()()([0-9]+)")
_PRECISION = re.compile(rb"0*([0-9]{1,10})(?![0-9])")
_BAD_FORMAT = b"invalid matching format specification in expression"
_NO_OPERAND = b"missing operand in expression"


class NumericBlock(NamedTuple):
    format: Format
    expression: Expression
    """Empty if any number matches."""
    defined: Variable | None


class _Operand(NamedTuple):
    """What a part of an expression implies about the format, and the text by which a conflict names it."""

    format: Format | None
    text: bytes


def parse_block(
    text: bytes, start: int, end: int, variables: Variables, line: int | None, legacy: bool = False
) -> NumericBlock:
    """`legacy` is for `[[@LINE+1]]`, which allows no more than that. A conflict may raise several faults in a chain."""
    if not legacy:
        versions.require_same_arithmetic(variables.version, text[start:end])
    return _Parser(text, start, end, variables, line, legacy).block()


class _Parser:
    def __init__(self, text: bytes, start: int, end: int, variables: Variables, line: int | None, legacy: bool) -> None:
        self._text = text
        self._at = start
        self._end = end
        self._variables = variables
        self._line = line
        self._legacy = legacy
        self._depth = 0
        self._steps: Expression = []
        self._conflicts: list[Fault] = []

    def block(self) -> NumericBlock:
        comma = self._text.find(b",", self._at, self._end)
        explicit, precision = None, 0
        if comma >= 0 and self._text.find(b"(", self._at, comma) < 0:
            end, self._end = self._end, comma
            explicit, precision = self._format()
            self._at, self._end = comma + 1, end
        name_start = self._at
        if (colon := self._text.find(b":", self._at, self._end)) >= 0:
            self._at = colon + 1
        implicit = self._whole_expression()
        if self._conflicts and not explicit:
            raise Fault.chain(self._conflicts)
        chosen = explicit or implicit or Format("u", precision)
        self._at, self._end = name_start, colon
        return NumericBlock(chosen, self._steps, self._definition(chosen) if colon >= 0 else None)

    def _peek(self) -> bytes:
        """Skip blanks, and return the next byte or nothing."""
        while self._at < self._end and self._text[self._at] in b" \t":
            self._at += 1
        return self._text[self._at : min(self._at + 1, self._end)]

    def _trim(self) -> None:
        self._peek()
        self._end = self._at + len(self._text[self._at : self._end].rstrip(b" \t"))

    def _take(self, expected: bytes) -> bool:
        found = self._text.startswith(expected, self._at, self._end)
        self._at += len(expected) if found else 0
        return found

    def _fault(self, message: bytes) -> Fault:
        return Fault(message, self._at)

    def _format(self) -> tuple[Format | None, int]:
        self._trim()
        if not self._take(b"%"):
            raise self._fault(_BAD_FORMAT)
        flag_at = self._at
        alternate = self._take(b"#")
        precision = 0
        if self._take(b"."):
            digits = _PRECISION.match(self._text, self._at, self._end)
            if not digits or (precision := int(digits[1])) >= 2**32:
                raise self._fault(b"invalid precision in format specifier")
            self._at = digits.end()
        conversion = chr(self._text[self._at]) if self._at < self._end else ""
        if conversion not in "udxX":
            raise Fault(b"invalid format specifier in expression", self._at)
        self._at += len(conversion)
        if alternate and conversion not in ("x", "X"):
            raise Fault(b"alternate form only supported for hex values", flag_at)
        if self._peek():
            raise self._fault(_BAD_FORMAT)
        return Format(conversion, precision, alternate) if conversion else None, precision

    def _definition(self, chosen: Format) -> Variable:
        self._peek()
        start, name = self._at, read_name(self._text, self._at, self._end)
        self._at += len(name)
        if name.startswith(b"@"):
            raise Fault(b"definition of pseudo numeric variable unsupported", start)
        if name in self._variables.string_names:
            raise Fault(b"string variable with name '%b' already exists" % name, start)
        if self._peek():
            raise self._fault(b"unexpected characters after numeric variable name")
        variable = self._variables.numeric.get(name) or Variable(name, chosen, self._line)
        if variable.format != chosen:
            raise self._fault(b"format different from previous variable definition")
        return variable

    def _whole_expression(self) -> Format | None:
        self._peek()
        constrained = self._take(b"==")
        self._trim()
        if not self._peek():
            if constrained:
                raise self._fault(b"empty numeric expression should not have a constraint")
            return None
        start = self._at
        value = self._operand(may_be_constraint=not constrained)
        while self._peek():
            value = self._operation(start, value)
            if self._legacy and (rest := self._text[self._at : self._end]):
                raise self._fault(b"unexpected characters at end of expression '%b'" % rest)
        return value.format

    def _operation(self, start: int, left: _Operand) -> _Operand:
        sign = self._peek()
        if sign not in b"+-":
            raise Fault(b"unsupported operation '%b'" % sign, self._at)
        self._at += 1
        if not self._peek():
            raise self._fault(_NO_OPERAND)
        right = self._number(_DECIMAL) if self._legacy and self._peek() != b"(" else self._operand()
        return self._combine(b"add" if sign == b"+" else b"sub", left, right, start, self._at)

    def _combine(self, function: bytes, left: _Operand, right: _Operand, start: int, end: int) -> _Operand:
        self._steps.append(FUNCTIONS[function])
        if _CONFLICT in (left, right):
            return _CONFLICT
        if left.format and right.format and left.format != right.format:
            sides = (left.text, left.format.conversion.encode(), right.text, right.format.conversion.encode())
            message = b"implicit format conflict between '%b' (%%%b) and '%b' (%%%b), need an explicit format specifier"
            self._conflicts.append(Fault(message % sides, start))
            return _CONFLICT
        return _Operand(left.format or right.format, self._text[start:end])

    def _operand(self, may_be_constraint: bool = False) -> _Operand:
        if self._peek() == b"(":
            if self._legacy:
                raise self._fault(b"parenthesized expression not permitted here")
            self._open()
            return self._parenthesized()
        start = self._at
        if not NAME.match(self._text, start, self._end):
            return self._number(_NUMBER, may_be_constraint)
        name = read_name(self._text, start, self._end)
        self._at = end = start + len(name)
        if self._peek() == b"(":
            if self._legacy:
                raise Fault(b"unexpected function call", start)
            return self._call(name, start)
        self._at = end
        if name == LINE and self._line:
            self._steps.append(self._line)
            return _Operand(Format(), name)
        if name.startswith(b"@") and name != LINE:
            raise Fault(b"invalid pseudo numeric variable '%b'" % name, start)
        variable = self._variables.numeric_variable(name)
        if self._line and variable.line == self._line:
            raise Fault(b"numeric variable '%b' defined earlier in the same CHECK directive" % name, start)
        self._steps.append(Use(variable, start))
        return _Operand(variable.format, name)

    def _number(self, syntax: re.Pattern[bytes], may_be_constraint: bool = False) -> _Operand:
        number = syntax.match(self._text, self._at, self._end)
        if not number or not number.lastindex or not (number[number.lastindex] or number.end() < self._end):
            raise self._fault(b"invalid %boperand format" % (b"matching constraint or " if may_be_constraint else b""))
        self._steps.append(read_integer(number[1] + (number[number.lastindex] or b"0"), _BASES[number.lastindex]))
        self._at = number.end()
        return _Operand(None, number[0])

    def _open(self) -> None:
        self._at += 1
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitExceeded(f"a numeric expression nests more than {MAX_NESTING} deep")

    def _close(self, what: bytes) -> None:
        if not self._take(b")"):
            raise self._fault(b"missing ')' at end of %b expression" % what)
        self._depth -= 1

    def _parenthesized(self) -> _Operand:
        if not self._peek():
            raise self._fault(_NO_OPERAND)
        value = self._operand()
        while self._peek() not in b")":
            value = self._operation(self._at, value)
        self._close(b"nested")
        return value

    def _call(self, name: bytes, name_start: int) -> _Operand:
        if name not in FUNCTIONS:
            raise Fault(b"call to undefined function '%b'" % name, name_start)
        self._open()
        arguments = []
        while self._peek() not in b")":
            if self._peek() == b",":
                raise self._fault(b"missing argument")
            start = self._at
            argument = self._operand()
            while self._peek() not in b",)":
                argument = self._operation(start, argument)
            arguments.append(argument)
            if self._take(b",") and self._peek() == b")":
                raise self._fault(b"missing argument")
        self._close(b"call")
        if len(arguments) != 2:
            message = b"function '%b' takes 2 arguments but %d given" % (name, len(arguments))
            raise Fault(message, name_start)
        # LLVM names a call by the text that follows it.
        return self._combine(name, arguments[0], arguments[1], self._at, self._end)


_CONFLICT = _Operand(None, b"a conflict that is already reported")
