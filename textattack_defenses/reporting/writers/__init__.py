"""One module for each text format of a report."""
