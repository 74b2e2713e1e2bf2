"""Mends what tests expect of errors, warnings, notes and remarks."""
