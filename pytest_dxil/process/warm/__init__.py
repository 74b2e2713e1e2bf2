"""Tools that are loaded once for each worker, and forked for each command."""

TEST_VARIABLE = "LIT_CURRENT_TESTCASE"
"""The one variable whose value may differ between the commands of a Python tool's server."""

NATIVE_VARIABLES = (TEST_VARIABLE, "PWD", "OLDPWD", "_")
"""The same for a native tool. shim/arguments.c hides their values from its constructors."""

TEMPORARY = "/Output/"
"""What the path of lit's `%t` holds."""
