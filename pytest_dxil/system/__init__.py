"""What differs between systems: how a program is found, how it is quoted and how it ends, and Python's own stack."""
