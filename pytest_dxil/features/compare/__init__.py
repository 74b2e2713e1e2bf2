"""`--lit-compare`: runs each test with another compiler too, and reports what differs."""

from pytest_dxil.features import Option

OPTIONS = [
    Option(
        "--lit-compare",
        "report what differs with this folder of tools, or this DXC library",
        is_path=True,
        metavar="OTHER",
    ),
    Option(
        "--lit-compare-html", "write the comparison as a page too", is_path=True, also=("dxil-merge",), metavar="FILE"
    ),
    Option("--lit-compare-ignore", "text that is no difference", action="append", default=[], metavar="REGEX"),
]
STORED_AS = "comparison"
