"""The contents of report tables, independent of the output format."""
