"""lit's configs, discovery, scripts and formats. Importing it raises InputError if there is no lit that we know."""

from pytest_dxil.run.suite.lit_version import import_known_lit

import_known_lit()
