import pytest

from pytest_dxil.llvm import LlvmError
from pytest_dxil.llvm.pipeline_text import alone, parse

MLIR = "builtin.module( cse , func.func(inline{list=a,b nested={any(dce)}}, cse), gpu.module())"


def test_each_pass_of_an_mlir_pipeline_keeps_its_options_and_its_operations():
    assert [str(nested) for _, nested in alone(parse(MLIR, is_mlir=True))][:3] == [
        "builtin.module(cse)",
        "builtin.module(func.func(inline{list=a,b nested={any(dce)}}))",
        "builtin.module(func.func(cse))",
    ]


def test_an_element_knows_its_place():
    places = [MLIR[each.start : each.end] for each in parse(MLIR, is_mlir=True)[0].inner]
    assert places == ["cse", "func.func(inline{list=a,b nested={any(dce)}}, cse)", "gpu.module()"]


def test_opt_allows_no_empty_adaptor():
    with pytest.raises(LlvmError, match=r"'\)' cannot stand after '\('"):
        parse("function()")
