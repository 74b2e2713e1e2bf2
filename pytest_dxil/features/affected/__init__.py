"""`--lit-affected`: records what each test depends on, and runs only the tests for which some of that has changed."""

from pytest_dxil.features import Option

OPTIONS = [
    Option(
        "--lit-affected",
        "run only the tests that a change can reach, new ones, and those that failed",
        action="store_true",
        also=("dxil-lit",),
    ),
    Option(
        "--lit-covering",
        "run the tests that execute a function whose name matches this regular expression",
        metavar="PATTERN",
        also=("dxil-lit",),
    ),
    Option(
        "--lit-footprints",
        "the file that records what each test depends on",
        metavar="FILE",
        is_path=True,
        also=("dxil-lit",),
    ),
]
