"""Deals tests to the workers of xdist, and brings their results back."""
