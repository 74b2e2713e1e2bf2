"""Mends CHECK lines that a person wrote, and tells a harmless change from one that needs a judgement."""
