"""`--lit-update`: brings what tests expect in line with the output. What a person wrote, a person accepts.

A worker only proposes (`proposal`), and its note is the edits. The controller asks (`review`) and writes (`checkout`).
"""

from pytest_dxil.features import Option

OPTIONS = [
    Option("--lit-update", "rewrite generated checks and goldens, and list the edits to review", action="store_true"),
    Option("--lit-update-diff", "print what an update would write as a patch, and write nothing", action="store_true"),
    Option("--lit-review", "as --lit-update, then ask about the edits to review", action="store_true"),
    Option("--lit-accept", "as --lit-update, and write these edits too", action="append", default=[], metavar="ID|all"),
    Option("--lit-regenerate", "as --lit-update, and write generated checks afresh if they pass", action="store_true"),
]
