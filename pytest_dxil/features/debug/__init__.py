"""`--lit-debug`: runs the command that failed a test again, under gdb or lldb."""

from pytest_dxil.features import Option

OPTIONS = [
    Option("--lit-debug", "run each failed command again under gdb or lldb", action="store_true"),
    Option("--lit-debugger", "as --lit-debug, with this gdb or lldb", is_path=True, metavar="PROGRAM"),
]
