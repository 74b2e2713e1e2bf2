"""Run lit and FileCheck compiler test suites under pytest."""
