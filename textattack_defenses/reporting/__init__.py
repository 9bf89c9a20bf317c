"""Reports of completed runs: tables, plots and the HTML page."""
