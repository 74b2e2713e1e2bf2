"""Ways to serve one command: in process, forked warm or spawned."""
