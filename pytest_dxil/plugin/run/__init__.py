"""The items, and what they share while they run."""
