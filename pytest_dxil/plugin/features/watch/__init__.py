"""`--lit-watch`: `start` makes this process the watcher, `rounds` runs the tests, and `notes` records their inputs."""
