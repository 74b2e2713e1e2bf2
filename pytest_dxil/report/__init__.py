"""Turns test runs into text for people and for CI."""
