"""Lists and runs the cases of GoogleTest binaries."""
