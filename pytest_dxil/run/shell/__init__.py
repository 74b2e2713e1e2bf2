"""Runs a parsed script and gives its transcript."""

from pytest_dxil.run import import_private_lit

import_private_lit()
