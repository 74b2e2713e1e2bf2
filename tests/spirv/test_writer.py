import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import program

from pytest_dxil.spirv import Builder, Instruction, SpirvError
from pytest_dxil.spirv.grammar import core_grammar

# A few enumerants and opcodes that the headers know may be newer than the assembler.
OLD_ENOUGH = 1000


def assembled(text):
    """Return the words that the real assembler makes."""
    command = [program("spirv-as"), "--preserve-numeric-ids", "--target-env", "spv1.6", "-o", "-", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return list(struct.unpack(f"<{len(done.stdout) // 4}I", done.stdout))


def built(*instructions):
    builder = Builder(version=(1, 6), generator=7 << 16)
    for instruction in instructions:
        builder.add(*instruction)
    return builder.header + builder.body


CASES = {
    "entry-point": ('OpEntryPoint Fragment %2 "main" %3 %4', [("OpEntryPoint", "Fragment", 2, "main", 3, 4)]),
    "enumerant-as-number": ("OpExecutionMode %1 LocalSize 8 4 1", [("OpExecutionMode", 1, 17, 8, 4, 1)]),
    "enumerant-in-enumerant": ("OpDecorate %1 BuiltIn Position", [("OpDecorate", 1, "BuiltIn", "Position")]),
    "name-like-an-enumerant": (
        'OpDecorate %1 LinkageAttributes "Import" Import',
        [("OpDecorate", 1, "LinkageAttributes", "Import", "Import")],
    ),
    "masks-in-bit-order": (
        "%2 = OpImageFetch %1 %3 %4 Lod|Offset %5 %6",
        [("OpImageFetch", 1, 2, 3, 4, "Offset|Lod", 5, 6)],
    ),
    "optional-left-out": ("OpSource HLSL 600", [("OpSource", "HLSL", 600)]),
    "pairs": ("%2 = OpPhi %1 %3 %4 %5 %6", [("OpPhi", 1, 2, 3, 4, 5, 6)]),
    "spec-constant": (
        "%2 = OpSpecConstantOp %1 CompositeExtract %3 0 9",
        [("OpSpecConstantOp", 1, 2, "CompositeExtract", 3, 0, 9)],
    ),
    "extended": (
        '%1 = OpExtInstImport "GLSL.std.450"\n%3 = OpExtInst %2 %1 Pow %4 %9',
        [("OpExtInstImport", 1, "GLSL.std.450"), ("OpExtInst", 2, 3, 1, "Pow", 4, 9)],
    ),
    "extended-with-a-literal": (
        '%1 = OpExtInstImport "OpenCL.std"\n%3 = OpExtInst %2 %1 vloadn %4 %5 16',
        [("OpExtInstImport", 1, "OpenCL.std"), ("OpExtInst", 2, 3, 1, "vloadn", 4, 5, 16)],
    ),
    "wide-switch": (
        "%1 = OpTypeInt 64 1\n%2 = OpUndef %1\nOpSwitch %2 %3 -1 %4 5 %5",
        [("OpTypeInt", 1, 64, 1), ("OpUndef", 1, 2), ("OpSwitch", 2, 3, -1, 4, 5, 5)],
    ),
    "integer-for-a-float": (
        "%1 = OpTypeFloat 64\n%2 = OpConstant %1 3",
        [("OpTypeFloat", 1, 64), ("OpConstant", 1, 2, 3)],
    ),
}


@pytest.mark.parametrize(("text", "instructions"), CASES.values(), ids=CASES)
def test_header_and_body_are_the_assemblers(text, instructions):
    assert built(*instructions) == assembled(text)


@st.composite
def constants(draw, id_):
    width = draw(st.sampled_from([16, 32, 64]))
    if draw(st.booleans()):
        value = draw(st.floats(width=width, allow_nan=False, allow_infinity=False))
        declared, written = ("OpTypeFloat", id_, width), value.hex()
    else:
        signed = draw(st.integers(0, 1))
        lowest = -signed << width - 1
        written = value = draw(st.integers(lowest, lowest + (1 << width) - 1))
        declared = ("OpTypeInt", id_, width, signed)
    text = f"%{id_} = {declared[0]} {' '.join(map(str, declared[2:]))}\n%{id_ + 1} = OpConstant %{id_} {written}"
    return text, [declared, ("OpConstant", id_, id_ + 1, value)]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.tuples(constants(1), constants(3), constants(5)), st.text(st.characters(codec="utf-8", min_codepoint=1)))
def test_numbers_and_strings(numbers, name):
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    text = "\n".join([*(text for text, _ in numbers), f'OpName %1 "{quoted}"'])
    assert built(*(one for _, pair in numbers for one in pair), ("OpName", 1, name)) == assembled(text)


def sample(slots):
    """Yield an operand for each slot, as a value and as text."""
    grammar = core_grammar()
    for slot in slots:
        if slot.kind in grammar.pairs:
            yield from sample(grammar.pairs[slot.kind])
        elif slot.kind in grammar.enums:
            values = grammar.enums[slot.kind].by_value
            named = values[max((value for value in values if value < OLD_ENOUGH), default=min(values))]
            yield named.name, named.name
            yield from sample(named.slots)
        else:
            yield {"LiteralString": ("abc", '"abc"'), "LiteralInteger": (3, "3")}.get(slot.kind, (1, "%1"))


def test_every_core_opcode():
    lines, instructions = [], []
    needs_context = {"OpConstant", "OpSpecConstant", "OpSpecConstantOp", "OpExtInst", "OpExtInstImport", "OpSwitch"}
    for named in core_grammar().opcodes.by_value.values():
        if named.value >= OLD_ENOUGH or named.name in needs_context:
            continue
        values, texts = ([pair[side] for pair in sample(named.slots)] for side in (0, 1))
        kinds = [slot.kind for slot in named.slots]
        result = ""
        if "IdResult" in kinds:
            values[kinds.index("IdResult")] = named.value + 2
            texts.pop(kinds.index("IdResult"))
            result = f"%{named.value + 2} = "
        if named.name == "OpTypeFloat":  # Newer grammars add an encoding, which fixes the width.
            values, texts = values[:2], texts[:1]
        lines.append(f"{result}{named.name} {' '.join(texts)}")
        instructions.append((named.name, *values))
    assert len(lines) > 300
    assert built(*instructions) == assembled("\n".join(lines))


@pytest.mark.parametrize(("text", "words"), [("", [0]), ("abc", [0x636261]), ("abcd", [0x64636261, 0])])
def test_a_string_ends_in_nul_and_fills_its_word(text, words):
    assert Instruction("OpExtension", text).words == [len(words) + 1 << 16 | 10, *words]


def test_a_lone_constant_takes_the_words_it_needs():
    assert Instruction("OpConstant", 1, 2, 1.0).words[3:] == [0x3F800000]
    assert Instruction("OpConstant", 1, 2, -1).words[3:] == [0xFFFFFFFF]
    assert bytes(Instruction("OpConstant", 1, 2, 1 << 32))[12:] == struct.pack("<Q", 1 << 32)


def test_new_ids_avoid_used_ones():
    builder = Builder()
    builder.add(Instruction("OpTypeVoid", 4))
    assert (builder.new_id(), builder.new_id(), builder.header) == (5, 6, [0x07230203, 0x10300, 0, 7, 0])


BAD = {
    "opcode": (("OpEntrypont",), "unknown opcode 'OpEntrypont'; the nearest names are OpEntryPoint"),
    "enumerant": (("OpCapability", "Shadr"), "OpCapability: unknown Capability 'Shadr'; the nearest names are Shader"),
    "too-few": (("OpExecutionMode", 1, "LocalSize", 8), "kind LiteralInteger is missing"),
    "too-many": (("OpTypeVoid", 9, 2), "2 is one too many"),
    "id": (("OpTypeVoid", "%1"), "'%1' is not an id"),
    "nul": (("OpExtension", "a\0b"), "without NUL"),
    "range": (("OpConstant", 1, 9, 1 << 16), "65536 is not an integer of 16 bits"),
    "float-for-an-integer": (("OpConstant", 1, 9, 1.5), "1.5 is not an integer"),
    "float-range": (("OpConstant", 2, 9, 1e9), "not a float of 16 bits"),
    "no-import": (("OpExtInst", 1, 9, 5, "Sqrt", 3), "until an OpExtInstImport of a known set defines %5"),
    "too-long": (("OpExtension", "x" * 300_000), "at most 65,535 words"),
}


@pytest.mark.parametrize(("instruction", "message"), BAD.values(), ids=BAD)
def test_a_bad_instruction_leaves_the_builder_alone(instruction, message):
    builder = Builder()
    builder.add("OpTypeInt", 1, 16, 0)
    builder.add("OpTypeFloat", 2, 16)
    before = bytes(builder)
    with pytest.raises(SpirvError, match=message):
        builder.add(*instruction)
    assert bytes(builder) == before
