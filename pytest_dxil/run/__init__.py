"""From a test's file to its transcript: lit's configs, the shell, and the tools that run in process."""
