"""DXC's library, reached through COM in a child process, and the executables served from it."""
