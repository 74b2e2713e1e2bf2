"""One module for each feature that an option turns on."""
