"""`--lit-lint`: finds tests that pass, but check less than they seem to."""

from pytest_dxil.features import Option

OPTIONS = [
    Option("--lit-lint", "report tests that pass but check less than they seem to", action="store_true"),
    Option("lit_lint_ignore", "a rule of --lit-lint on each line, then the files to silence it in", type="linelist"),
    Option("lit_lint_features", "features that --lit-lint should take as defined", type="args"),
]
