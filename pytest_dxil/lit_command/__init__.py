"""The parts of `dxil-lit` that deal with lit's own command: its flags, discovery, selection and results."""

import pytest_dxil.run.suite  # noqa: F401  It chooses the `lit` that these modules import.
