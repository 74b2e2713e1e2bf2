"""The texts in printer_samples/ are what DXC v1.8.2405's own `dxa` prints for the shaders beside them."""

import struct
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_dxil.dxc import harness
from pytest_dxil.dxc.harness import StageInput
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.locate import choose
from pytest_dxil.dxc.printers.rdat import print_rdat
from pytest_dxil.dxc.printers.reflection import print_reflection
from pytest_dxil.dxc.reflection.root_signature import print_root_signature
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError

SAMPLES = Path(__file__).parent / "printer_samples"


@pytest.fixture(scope="module")
def session():
    session = Session(choose(None))
    yield session
    session.close()


def container(session, shader, options):
    # The executable's default, which made the samples, is to strip reflection from the DXIL part.
    request = StageInput(str(SAMPLES / shader), f"{options} -Qstrip_reflect_from_dxil -Fo out %s", None, {})
    return dict(session.call(harness.compile_shader, request).files)["out"]


def part(session, kind, shader, options):
    return dict(session.call(Library.parts, container(session, shader, options)))[kind]


def expected(name):
    return (SAMPLES / f"{name}.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def stages_rdat(session):
    return part(session, b"RDAT", "stages.hlsl", "-T lib_6_6 -validator-version 0.0 -Vd")


@pytest.fixture(scope="module")
def root_signature(session):
    return part(session, b"RTS0", "root.hlsl", "-T ps_6_0 -E main -force-rootsig-ver rootsig_1_1")


@pytest.mark.parametrize("stage", ["pixel", "hull", "domain", "geometry", "mesh"])
def test_reflection_of_a_shader(session, stage):
    shader = container(session, "stages.hlsl", f"-T {stage[0]}s_6_6 -E {stage}")
    assert session.call(print_reflection, shader).decode().splitlines() == expected(stage)


def test_reflection_of_a_library_follows_its_runtime_data(session):
    library = container(session, "graph.hlsl", "-T lib_6_8")
    assert session.call(print_reflection, library).decode().splitlines() == expected("graph")


def test_runtime_data_of_every_stage(stages_rdat):
    assert print_rdat(stages_rdat).decode().splitlines() == expected("stages")


def test_later_releases_number_the_experimental_tables_from_one_higher(stages_rdat):
    data = bytearray(stages_rdat)
    for offset in struct.unpack_from(f"<{data[4]}I", data, 8):
        data[offset] += data[offset] >= 12
    assert data != stages_rdat
    assert print_rdat(bytes(data)).decode().splitlines() == expected("stages")


def test_root_signature(root_signature):
    assert print_root_signature(root_signature).decode().splitlines() == expected("root")


def test_root_signature_1_0_has_shorter_records_and_the_same_text(session):
    old = part(session, b"RTS0", "root.hlsl", "-T ps_6_0 -E main -force-rootsig-ver rootsig_1_0")
    assert print_root_signature(old).decode().splitlines() == expected("root")


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def rdat(*sections):
    chunks = [words(kind, len(content)) + content for kind, content in sections]
    offsets = [8 + 4 * len(chunks) + sum(map(len, chunks[:index])) for index in range(len(chunks))]
    return words(0x10, len(chunks), *offsets) + b"".join(chunks)


def test_unknown_values_and_odd_names_are_spelt_out():
    text = print_rdat(rdat((1, b'"\xe9\\\0'), (3, words(1, 32, 0x1F, 0, 0, 0, 0, 0, 0, 0x101)))).decode()
    assert "Class: <unknown: 0x1f>\n" in text
    assert 'Name: "\\22\\E9\\5C"\n' in text
    assert "Flags: (UAVGloballyCoherent | <unknown: 0x100>)\n" in text


MALFORMED = {
    "rdat-empty": (print_rdat, b"", "cut short"),
    "rdat-old-version": (print_rdat, words(1, 0), "unknown version"),
    "rdat-endless-sections": (print_rdat, words(0x10, 0xFFFFFFFF), "cut short"),
    "rdat-overlap": (print_rdat, words(0x10, 2, 16, 16, 1, 0), "overlap"),
    "rdat-rows-past-the-end": (print_rdat, rdat((3, words(0xFFFFFFFF, 0xFFFFFFFF))), "cut short"),
    "rdat-endless-empty-rows": (print_rdat, rdat((3, words(0xFFFFFFFF, 0))), "too short"),
    "root-new-version": (print_root_signature, words(9, 0, 24, 0, 24, 0), "unknown version"),
    "root-endless-samplers": (print_root_signature, words(2, 0, 24, 0xFFFFFFFF, 24, 0), "cut short"),
    "root-unknown-parameter": (print_root_signature, words(2, 1, 24, 0, 24, 0, 7, 0, 0), "unknown kind 7"),
}


@pytest.mark.parametrize(("printer", "data", "cause"), MALFORMED.values(), ids=MALFORMED)
def test_malformed_part(printer, data, cause):
    with pytest.raises(InputError, match=cause):
        printer(data)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(place=st.integers(0, 9999), byte=st.integers(0, 255))
def test_a_damaged_part_is_printed_or_refused(stages_rdat, root_signature, place, byte):
    for printer, data, ending in ((print_rdat, stages_rdat, b"\n"), (print_root_signature, root_signature, b",")):
        damaged = bytearray(data)
        damaged[place % len(data)] = byte
        try:
            assert printer(bytes(damaged)).endswith(ending)
        except InputError as error:
            assert "runtime data" in error.cause or "root signature" in error.cause
