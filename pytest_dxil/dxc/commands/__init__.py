"""DXC's executables, rebuilt around its library. Each module named after one has `main(run) -> exit code`."""
