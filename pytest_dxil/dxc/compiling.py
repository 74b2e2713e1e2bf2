"""One compile for the `dxc` fixture: it writes the files that `dxc` would, and returns all the rest. In the child."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from typing import NamedTuple

from pytest_dxil import dxbc
from pytest_dxil.dxc import spirv_text
from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.commands import dxc, dxc_options
from pytest_dxil.dxc.commands.dxc_outputs import Outputs
from pytest_dxil.dxc.commands.run import Invocation, ServedRun, Unserved
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UTF8, Blob, Output, Result
from pytest_dxil.errors import InputError
from pytest_dxil.process.isolated_child import take_stderr

_OTHER_ACTIONS = ("dumpbin", "link", "recompile", "verifyrootsignature", "external", "external-fn")
_FILE_OPTIONS = ("Fo", "Fc", "Fh", "Fd", "MD", "MF", "getprivate")


class Product(NamedTuple):
    ok: bool
    diagnostics: bytes
    printed: bytes = b""
    """What passes printed as they ran."""
    text: bytes | None = b""
    """None if it needs spirv-dis."""
    remarks: bytes = b""
    binary: bytes = b""
    unstripped: bytes = b""
    """The container with the parts that options took out of it. Empty if the product is no container."""


def read_options(library: Library, words: Sequence[str]) -> Options:
    """Parse with the options that this library has and our table lacks."""
    try:
        return dxc_options.read(ServedRun(library, Invocation("dxc", ("dxc",))), words)
    except Unserved as part:
        raise InputError(f"DXC's library cannot stand in for {part}") from None


def compile_shader(
    library: Library, name: str, source: bytes | None, words: Sequence[str], spirv_dis: str | None
) -> Product:
    run = ServedRun(library, Invocation("dxc", ("dxc",), spirv_dis=spirv_dis))
    options = read_options(library, words)
    options.add_input(name)
    if other := [each for each in _OTHER_ACTIONS if options.has(each)]:
        raise InputError(f"-{other[0]} is not an option of a compile: use it in a RUN line", name)
    blob = _read(library, name) if source is None else library.blob(source, UTF8)
    try:
        return (_preprocess if options.has("P", "Po") else _compile)(run, options, blob)
    except Unserved as part:
        raise InputError(f"DXC's library cannot stand in for {part}", name) from None


def _read(library: Library, name: str) -> Blob:
    blob = library.read(name)
    if blob.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            library.as_utf8(blob)
        except ComError:
            raise InputError("the file is UTF-16, which this DXC cannot read: save it as UTF-8", name) from None
    return blob


def _preprocess(run: ServedRun, options: Options, source: Blob) -> Product:
    """The executable would make up a file's name. Here a file is written only if one is named."""
    result = run.library.preprocess(source, options.input, options.core_arguments, options.defines)
    output = dxc_options.preprocess_paths(run, options)[1]
    if result.ok and (options.has("Fi") or output in options.values("")):
        run.write_blob(output, result.blob, dxc_options.text_code_page(options))
    return Product(result.ok, result.diagnostics, text=result.text if result.ok else b"")


def _compile(run: ServedRun, options: Options, source: Blob) -> Product:
    result = dxc.compile_source(run, options, source)
    product = Product(result.ok, bytes(run.stderr) + result.diagnostics, printed=take_stderr())
    outputs, blob = Outputs(run, options), result.blob
    outputs.report_errors(result)
    if not (result.ok and blob):
        return product
    if options.has(*_FILE_OPTIONS):
        outputs.deliver(blob, result)
    run.stdout.clear()
    outputs.deliver_by_products(result)
    product = product._replace(remarks=bytes(run.stdout))
    if outputs.is_text:
        return product._replace(text=result.text)
    binary = blob.data
    if options.has("spirv"):
        return product._replace(binary=binary, text=spirv_text.plain_text(run.library, binary, options))
    has_code = not options.profile.startswith("rootsig") and not options.has("metal")
    text = run.library.disassemble(blob) if has_code else b""
    return product._replace(binary=binary, text=text, unstripped=_unstripped(binary, result))


def _unstripped(binary: bytes, result: Result) -> bytes:
    parts = dict(dxbc.split(binary) or ())
    if not parts:
        return b""
    reflection, signature = (result.output(kind)[0] for kind in (Output.REFLECTION, Output.ROOT_SIGNATURE))
    if reflection and reflection.size:
        parts.setdefault(*dxbc.first_part(reflection.data))
    if signature:
        parts.update(dxbc.split(signature.data) or ())
    return dxbc.join(parts.items())
