"""lit's configs, discovery, scripts and formats."""

from pytest_dxil.run import import_private_lit

import_private_lit()
