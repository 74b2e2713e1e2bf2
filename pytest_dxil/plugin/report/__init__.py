"""What a run says about its tests: on the terminal, in JUnit and on GitHub."""
