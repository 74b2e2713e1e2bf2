"""Reads what a container says about its shader, for the printers and for the `dxc` fixture."""
