"""The part of `dxil-lit` that needs pytest."""
