"""The stages of DXC's HLSLFileCheck harness that call the library. `suite/harness/` reads and runs its tests."""
