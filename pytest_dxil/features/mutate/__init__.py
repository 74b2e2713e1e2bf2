"""`--lit-mutate`: finds the CHECK lines that would pass on damaged output."""

from pytest_dxil.features import Option

OPTIONS = [Option("--lit-mutate", "report CHECK lines that pass on damaged output, and a score", action="store_true")]
