"""The parts of `dxil-lit` that deal with lit's own command: its flags, discovery, selection and results."""
