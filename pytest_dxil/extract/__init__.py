"""Pauses DXC's pipeline before one pass, and writes a test of that pass."""
