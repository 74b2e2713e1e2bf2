import array
import re
import sys

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.spirv import Builder, Instruction, SpirvError, grammar, is_available

TEXT = """\
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %1 "main"
OpExecutionMode %1 LocalSize 1 1 1
%void = OpTypeVoid
%3 = OpTypeFunction %void
%1 = OpFunction %void None %3
%4 = OpLabel
OpReturn
OpFunctionEnd
"""


def test_one_instruction(spirv):
    assert spirv.dump(Instruction("OpEntryPoint", "Fragment", 2, "main")) == 'OpEntryPoint Fragment %2 "main"\n'


def test_a_list_gives_a_constant_its_type(spirv):
    text = spirv.dump([Instruction("OpTypeFloat", 1, 64), Instruction("OpConstant", 1, 2, 0.5)])
    assert text == "%double = OpTypeFloat 64\n%double_0_5 = OpConstant %double 0.5\n"


def test_a_builder(spirv):
    builder = Builder()
    main, void, signature, label = (builder.new_id() for _ in range(4))
    builder.add("OpCapability", "Shader")
    builder.add("OpMemoryModel", "Logical", "GLSL450")
    builder.add("OpEntryPoint", "GLCompute", main, "main")
    builder.add("OpExecutionMode", main, "LocalSize", 1, 1, 1)
    builder.add("OpTypeVoid", void)
    builder.add("OpTypeFunction", signature, void)
    builder.add("OpFunction", void, main, "None", signature)
    builder.add("OpLabel", label)
    builder.add("OpReturn")
    builder.add("OpFunctionEnd")
    spirv.validate(builder, "--target-env", "vulkan1.1")
    assert spirv.dump(builder) == TEXT


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", " \r\n").replace(" ", "\t").rstrip()])
def test_text_as_people_save_it_assembles_and_comes_back(spirv, text):
    assert spirv.dump(spirv.assemble(text)) == TEXT


def test_what_dxc_made(spirv, dxc):
    binary = dxc.compile_source("float4 main() : SV_Target { return 1; }", "-T", "ps_6_0", "-spirv").binary
    spirv.validate(binary)
    assert spirv.dump(binary).startswith("OpCapability Shader\n")
    assert 'OpEntryPoint Fragment %main "main" %out_var_SV_Target\n' in spirv.dump(binary)


def test_an_invalid_module_gives_the_message_and_the_instruction(spirv):
    binary = spirv.assemble(TEXT.replace("%3 =", "%9 = OpTypeVector %void 2\n%3 ="))
    with pytest.raises(SpirvError) as error:
        spirv.validate(binary)
    assert re.search(
        r"is not a scalar type.*\n.* = OpTypeVector %void 2\ninstruction 6, at word 23: OpTypeVector", str(error.value)
    )


@pytest.mark.parametrize("swap", [False, True], ids=["little-endian", "big-endian"])
def test_a_binary_that_cannot_be_decoded_gives_the_instruction(spirv, swap):
    words = array.array("I", bytes(spirv.assemble(TEXT)))
    words[8] = 999
    if swap:
        words.byteswap()
    with pytest.raises(SpirvError, match=r"(?s)999.*instruction 2, at word 7: OpMemoryModel \(0x3000e 0x3e7 0x1\)"):
        spirv.dump(words.tobytes())


def test_text_that_does_not_assemble_gives_its_line(spirv):
    with pytest.raises(SpirvError, match=r"2: \d+: Invalid Opcode name 'OpFoo'\n  %1 = OpFoo"):
        spirv.assemble("OpNop\n%1 = OpFoo")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (b"", "not a SPIR-V binary"),
        (b"DXBC", "compile with -spirv"),
        (b"\3\2#\7\0", "has 5 bytes"),
        (TEXT, "assemble it"),
    ],
)
def test_what_is_no_binary(spirv, code, message):
    with pytest.raises(SpirvError, match=message):
        spirv.dump(code)


def test_a_wrong_option_does_not_look_like_an_invalid_module(spirv):
    with pytest.raises(InputError, match="check the options") as error:
        spirv.validate(spirv.assemble(TEXT), "--target-env", "vulkan9")
    assert not isinstance(error.value, SpirvError)


def test_missing_or_unusable_tools_and_headers_say_what_to_install(spirv, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("VULKAN_SDK", raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr(grammar, "_PREFIXES", ())
    assert not is_available()
    with pytest.raises(InputError, match="spirv-as is not on PATH: install SPIRV-Tools"):
        spirv.assemble(TEXT)
    with pytest.raises(InputError, match="spirv-headers on Debian"):
        grammar.find_grammar_folder()
    (tmp_path / "spirv-as").write_text("#!/bin/sh\necho 'error: Unrecognized option' >&2; exit 1")
    (tmp_path / "spirv-as").chmod(0o755)
    with pytest.raises(InputError, match=r"install SPIRV-Tools 2023\.1 or later"):
        spirv.assemble(TEXT)
