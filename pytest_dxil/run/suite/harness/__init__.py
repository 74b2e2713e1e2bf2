"""Runs the tests of DXC's HLSLFileCheck folder, whose RUN lines are in the dialect of its C++ harness."""
