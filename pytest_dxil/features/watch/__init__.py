"""`--lit-watch`: waits for files to change, and has the tests that they affect run again.

The process that the user started only watches. Tests run in a second one, the resident, in rounds: each is a whole
pytest session, and takes over the configs and tools of the one before. When something that the resident has loaded
changes, it is replaced, so that nothing has to be unloaded.
"""
