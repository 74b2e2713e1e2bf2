"""The plain uses of the system's `env`, which only start another command."""

from __future__ import annotations

from pytest_dxil.command import Command


def inner(command: Command) -> Command | None:
    """Return the command to start, or None for a use that only the real `env` knows."""
    argv, env = command.argv[1:], dict(command.env)
    while argv[:1] == ("-u",) and len(argv) > 1:
        env.pop(argv[1], None)
        argv = argv[2:]
    while argv and argv[0].find("=") > 0 and not argv[0].startswith("-"):
        name, _, value = argv[0].partition("=")
        env[name], argv = value, argv[1:]
    return command._starting(argv, env) if argv and not argv[0].startswith(("-", "=")) else None
