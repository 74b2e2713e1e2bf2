"""`--lit-compare`: what differs when the tests run with another compiler.

Each test's two runs are compared where they ran, and come to a `Note`. The summary and the page read only notes.
"""
