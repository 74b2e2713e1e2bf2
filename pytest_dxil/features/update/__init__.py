"""Brings a failing test's CHECK lines and golden files up to date."""
