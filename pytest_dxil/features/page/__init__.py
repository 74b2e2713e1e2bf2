"""The page that shows pairs of outputs side by side, for `dxil-trace` and `--lit-compare`."""
