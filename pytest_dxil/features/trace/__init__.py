"""Follows a compiler from pass to pass: what each one changed, and which is to blame for a failure."""
