"""What DXC's executables do around its library. Each module named after one has `main(run) -> exit code`."""
