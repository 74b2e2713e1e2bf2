"""The commands. Each is a thin layer over one feature package."""
