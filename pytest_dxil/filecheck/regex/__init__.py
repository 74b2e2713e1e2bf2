"""POSIX extended regular expressions as LLVM reads them: the leftmost match wins, and then the longest."""
