"""Tools that are loaded once for each worker, and forked for each command."""

TEST_VARIABLE = "LIT_CURRENT_TESTCASE"
"""The one variable whose value may differ between the commands of a server."""

TEMPORARY = "/Output/"
"""What the path of lit's `%t` holds."""
