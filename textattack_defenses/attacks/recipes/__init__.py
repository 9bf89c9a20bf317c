"""One module for each named attack."""
