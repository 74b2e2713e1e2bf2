"""Proposes edits of what a person wrote: CHECK lines and expected diagnostics."""
