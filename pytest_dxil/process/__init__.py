"""Starts, watches and ends processes: spawned ones, forks of warm tools, and children that hold a library."""
