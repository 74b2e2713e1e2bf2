import pytest

from pytest_dxil.dxc.options import Options

CORE_ARGUMENTS = {
    "joined-value-is-split": (["-DX=1", "-Tps_6_0"], ["-D", "X=1", "-T", "ps_6_0"]),
    "slash-is-kept": (["/Emain", "/Zi"], ["/E", "main", "/Zi"]),
    "alias-is-resolved": (["/Vi", "-vkbr", "b0", "0", "1", "2"], ["-H", "-fvk-bind-register", "b0", "0", "1", "2"]),
    "longest-name-wins": (["-Fre", "r", "-WX", "-Wno-x"], ["-Fre", "r", "-WX", "-Wno-x"]),
    "driver-options-stay-out": (["-Fc", "x", "-nologo", "a.hlsl", "-Od"], ["-Od"]),
    "one-word-with-a-space": (["-HV  2018", "-D X"], ["-HV", "2018", "-D", "X"]),
    "empty-list-items-go": (["-Oconfig=-O,,-Os"], ["-Oconfig=-O,-Os"]),
    "value-may-look-like-an-option": (["-E", "-Zi"], ["-E", "-Zi"]),
    "empty-word-is-skipped": (["", "-Od"], ["-Od"]),
}


@pytest.mark.parametrize(("words", "expected"), CORE_ARGUMENTS.values(), ids=CORE_ARGUMENTS)
def test_core_arguments(words, expected):
    assert Options(words).core_arguments == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["/home/a.hlsl"], "/home/a.hlsl"), (["a", "b"], "b"), (["-"], "-"), (["/Zip/a"], "/Zip/a"), (["/Data/a"], "")],
)
def test_input(words, expected):
    assert Options(words).input == expected


def test_faults_are_recorded():
    options = Options(["-Zix", "-unchanged", "-fvk-b-shift", "1"])
    assert (options.unknown, options.missing) == (["-Zix", "-unchanged"], "-fvk-b-shift")
