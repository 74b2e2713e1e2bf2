"""`--lit-bisect` and `dxil-trace`: name the pass that is behind a failure, and show what each pass does."""

from pytest_dxil.features import Option

OPTIONS = [Option("--lit-bisect", "name the compiler's pass that is behind each failure", action="store_true")]
