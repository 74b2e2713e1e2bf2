"""`--lit-verify`: runs each test again with the real executables, and fails it on any difference."""

from pytest_dxil.features import Option

OPTIONS = [
    Option(
        "--lit-verify",
        "run each test with and without shortcuts, and fail on a difference",
        also=("dxil-lit",),
        action="store_true",
    )
]
