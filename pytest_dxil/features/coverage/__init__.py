"""`--dxil-coverage`: which DXIL operations, overloads, passes and validation rules a run's tests reached."""

from pytest_dxil.features import Option

OPTIONS = [
    Option("--dxil-coverage", "report the DXIL operations and passes that the tests reached", action="store_true"),
    Option(
        "--dxil-coverage-html", "write the coverage as a page too", is_path=True, also=("dxil-merge",), metavar="FILE"
    ),
]
STORED_AS = "coverage"
