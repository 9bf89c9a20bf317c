"""One reader per table format, and all detection of headers, titles, delimiters and columns."""
