"""Divides a run between machines, and joins their results again."""
