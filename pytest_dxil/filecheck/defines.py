"""Gives the variables of `-D` options their values."""

from __future__ import annotations

from pytest_dxil.filecheck.expressions import parse_block
from pytest_dxil.filecheck.log import Log
from pytest_dxil.filecheck.numbers import evaluate
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.source import Fault, Refusal, Source
from pytest_dxil.filecheck.variables import Variables, read_name


def validate_defines(options: Options) -> None:
    name = b"pattern variable name" if options.old else b"variable name"
    complaints = [
        b"Missing %b in command-line definition '-D%b'\n" % (name if b"=" in define else b"equal sign", define)
        for define in options.defines
        if define.find(b"=") <= 0
    ]
    if complaints:
        raise Refusal(b"".join(complaints))


def define_old(options: Options, variables: Variables) -> None:
    """DXC takes any text for a name. Of two values its executable keeps the first, and its harness the last."""
    validate_defines(options)
    defines = reversed(options.defines) if options.dialect == "dxc" else options.defines
    variables.strings.update(define.partition(b"=")[::2] for define in defines)


def define_all(defines: list[bytes], variables: Variables, log: Log) -> bool:
    """Return whether all are valid. Errors point into a listing of the options, as LLVM's do."""
    listing = b""
    spans = []
    for number, define in enumerate(defines, 1):
        listing += b"Global define #%d: " % number
        ending = b"\n"
        if define.startswith(b"#"):
            listing += define + b" (parsed as: [["
            define, ending = define.replace(b"=", b":", 1), b"]])\n"
        spans.append((len(listing), len(listing) + len(define)))
        listing += define + ending
    source = Source(b"Global defines", listing)
    valid = True
    for start, end in spans:
        try:
            (_define_number if listing.startswith(b"#", start) else _define_string)(listing, start, end, variables)
        except Fault as fault:
            log.fault(source, fault.spaced())
            valid = False
        except Refusal as refusal:
            log.refusal(refusal.text)
            valid = False
    return valid


def _define_number(listing: bytes, start: int, end: int, variables: Variables) -> None:
    block = parse_block(listing, start + 1, end, variables, None)
    if not block.expression or not block.defined:
        raise Fault(b"missing value in numeric variable definition", end)  # LLVM crashes here.
    value = evaluate(block.expression)
    if not isinstance(value, int):
        raise Refusal(b"".join((fault.message if fault else b"overflow error") + b"\n" for fault in value))
    block.defined.value = value
    variables.numeric[block.defined.name] = block.defined


def _define_string(listing: bytes, start: int, end: int, variables: Variables) -> None:
    written, _, value = listing[start:end].partition(b"=")
    end = start + len(written)
    if read_name(listing, start, end) != written or written.startswith(b"@"):
        raise Fault(b"invalid name in string variable definition '%b'" % written, start)
    if written in variables.numeric:
        raise Fault(b"numeric variable with name '%b' already exists" % written, start)
    variables.strings.setdefault(written, value)
    variables.string_names.add(written)
