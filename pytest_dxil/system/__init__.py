"""What differs between operating systems: how a program is found, how it is quoted, and how it ends."""
