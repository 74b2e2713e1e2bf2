"""One `Compiler` for each family of tools, to see and to stop its passes. `families.compiler_of` picks it."""
