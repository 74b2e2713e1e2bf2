"""Where `dxc` puts what it made or read: the console, and the files that its options name."""

from __future__ import annotations

import os

from pytest_dxil import dxbc
from pytest_dxil.dxbc import DEBUG_INFO, PRIVATE_DATA, ROOT_SIGNATURE
from pytest_dxil.dxc import containers, spirv_text
from pytest_dxil.dxc.com import E_FAIL, E_INVALIDARG, ComError
from pytest_dxil.dxc.commands.dxc_options import text_code_page
from pytest_dxil.dxc.commands.run import ServedRun
from pytest_dxil.dxc.containers import ContainerBuilder
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UNKNOWN_CODE_PAGE, Blob, Output, Result

_STRIPPED_PARTS = {"Qstrip_debug": DEBUG_INFO, "Qstrip_priv": PRIVATE_DATA, "Qstrip_rootsignature": ROOT_SIGNATURE}
_HEADER_BYTES_PER_LINE = 12
_NO_DEBUG_INFO = (
    "/Fd specified, but no Debug Info was found in the shader, "
    "please use the /Zi or /Zs switch to generate debug information compiling this shader."
)


class Outputs:
    def __init__(self, run: ServedRun, options: Options) -> None:
        self._run = run
        self._options = options
        self._code_page = text_code_page(options)
        self._lists_dependencies = options.has("M", "MD") or bool(options.value("MF"))
        self.is_text = self._lists_dependencies or options.has("ast-dump", "ast-dump-implicit", "Odump", "verify")
        """The product is text, which is shown even if the compile failed."""
        is_quiet = any(map(options.value, ("Fo", "Fd", "getprivate"))) or options.has("extractrootsignature")
        self._disassembles = bool(options.value("Fh") or options.value("Fc")) or not is_quiet

    def report_errors(self, result: Result) -> None:
        if path := self._options.value("Fe"):
            self._write(path, result.error_blob)
        else:
            self._run.show_errors(result, warnings=not self._options.has("no-warnings"))

    def deliver(self, product: Blob, compiled: Result | None = None) -> int:
        """Show or write a product, and return the exit code. `compiled` is the result that it is part of."""
        options = self._options
        if self.is_text:
            self._deliver_text(product)
            return 0
        if options.value("Fo") and not options.has("extractrootsignature"):
            self._write(options.value("Fo"), self._edited(product))
        if options.value("verifyrootsignature"):
            return self._verify_root_signature()
        if options.value("Fd"):
            self._deliver_debug_info(product, compiled)
        if options.has("extractrootsignature"):
            self._run.write(options.value("Fo"), containers.keep_only(product.data, ROOT_SIGNATURE))
        if options.value("getprivate"):
            self._write_part(options.value("getprivate"), product, PRIVATE_DATA)
        if self._disassembles:
            self._deliver_disassembly(product)
        return 0

    def deliver_by_products(self, result: Result) -> None:
        self._show_as_comment(result, Output.REMARKS)
        self._show_as_comment(result, Output.TIME_REPORT)
        trace = self._options.value("ftime-trace=", "-" if self._options.has("ftime-trace") else "")
        if trace == "-":
            self._show_as_comment(result, Output.TIME_TRACE)
        elif trace:
            self._write(trace, result.output(Output.TIME_TRACE)[0])
        for kind in (Output.ROOT_SIGNATURE, Output.SHADER_HASH, Output.REFLECTION):
            blob, path = result.output(kind)
            if path:
                self._write(path, blob)
        for blob, path in result.extra_outputs():
            if path in ("*stdout*", "*stderr*"):
                self._run.console_blob(blob, error=path == "*stderr*")
            elif path:
                self._run.write_blob(path, blob, blob.code_page or UNKNOWN_CODE_PAGE)

    def _deliver_text(self, product: Blob) -> None:
        path = self._options.value("MF")
        if not path and self._options.has("MD"):
            path = self._options.input.rsplit(".", 1)[0] + ".d"
        if path:
            self._write(path, product)
        else:
            self._run.console_blob(product)

    def _deliver_debug_info(self, product: Blob, compiled: Result | None) -> None:
        if not self._options.has("Zi", "Zs", "fspv-debug="):
            raise ComError(E_INVALIDARG, _NO_DEBUG_INFO)
        path = self._options.value("Fd")
        if compiled and compiled.pdb:
            self._write(path + compiled.pdb_name if path.endswith(("/", os.sep)) else path, compiled.pdb)
        else:
            self._write_part(path, product, DEBUG_INFO)

    def _deliver_disassembly(self, product: Blob) -> None:
        options = self._options
        is_root_signature = options.profile in ("rootsig_1_0", "rootsig_1_1") and not options.has("spirv")
        text = b"Disassembly failed" if is_root_signature else self._disassemble(product)
        if options.value("Fh"):
            header = _c_header(text, product.data, options.value("Vn") or f"g_{options.entry}")
            self._run.write_text(options.value("Fh"), header, self._code_page)
        if options.value("Fc"):
            self._run.write_text(options.value("Fc"), text, self._code_page)
        if not (options.value("Fh") or options.value("Fc") or is_root_signature):
            self._run.console(text)

    def _disassemble(self, product: Blob) -> bytes:
        options = self._options
        if not options.has("spirv"):
            return self._run.library.disassemble(product)
        if not (binary := product.data).startswith(spirv_text.MAGIC):
            raise ComError(E_FAIL, "dxc failed : Internal Compiler Error - unable to disassemble generated SPIR-V.")
        style = {"color": options.has("Cc"), "offsets": options.has("No")}
        text = spirv_text.plain_text(self._run.library, binary, options, **style)
        return spirv_text.run_spirv_dis(self._run.request.spirv_dis, binary, **style) if text is None else text

    def _edited(self, container: Blob) -> Blob | None:
        """Strip and set parts. After a compile the library has done that already."""
        options = self._options
        stripped = [part for name, part in _STRIPPED_PARTS.items() if options.has(name)]
        private, signature = options.value("setprivate"), options.value("setrootsignature")
        if not (options.has("link", "dumpbin") and (stripped or private or signature)):
            return container
        builder = ContainerBuilder(self._run.library, container)
        for part in stripped:
            builder.remove(part)
        if private:
            builder.replace(PRIVATE_DATA, self._run.read(private))
        if signature:
            builder.replace(ROOT_SIGNATURE, self._read_root_signature(signature))
        result = builder.build()
        self.report_errors(result)
        if not result.ok:
            raise ComError(result.status)
        return result.blob

    def _verify_root_signature(self) -> int:
        container = self._run.read(self._options.input)
        if dxbc.split(container.data) is None:
            raise ComError(E_INVALIDARG, "invalid DXIL container to verify.")
        signature = self._read_root_signature(
            self._options.value("verifyrootsignature"), "invalid root signature to verify."
        )
        builder = ContainerBuilder(self._run.library, container)
        builder.replace(ROOT_SIGNATURE, signature)
        result = builder.build()
        if not result.ok:
            self.report_errors(result)
            return 1
        self._run.print("root signature verification succeeded.")
        return 0

    def _read_root_signature(self, path: str, complaint: str = "") -> bytes:
        signature = dxbc.find_part(self._run.read(path, name_it=False).data, ROOT_SIGNATURE)
        if signature is None:
            raise ComError(E_INVALIDARG, complaint)
        return signature

    def _show_as_comment(self, result: Result, kind: Output) -> None:
        if (blob := result.output(kind)[0]) and blob.size:
            self._run.console(b"".join(b"; %s\n" % line for line in blob.data.split(b"\n")))

    def _write_part(self, path: str, container: Blob, code: bytes) -> None:
        part = dxbc.find_part(container.data, code)
        if part is None:
            raise ComError(E_FAIL, "Unable to find required part in blob")
        self._run.write(path, part)

    def _write(self, path: str, blob: Blob | None) -> None:
        self._run.write_blob(path, blob, self._code_page)


def _c_header(disassembly: bytes, program: bytes, variable: str) -> bytes:
    step = _HEADER_BYTES_PER_LINE
    rows = (b", ".join(b"0x%02x" % byte for byte in program[at : at + step]) for at in range(0, len(program), step))
    array = b"const unsigned char %s[] = {\n  %s\n};\n" % (variable.encode(), b",\n  ".join(rows))
    return (b"#if 0\n%s\n#endif\n\n%s" % (disassembly, array)).replace(b"\n", b"\r\n")
