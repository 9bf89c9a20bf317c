"""One module for each type of classifier that `load_victim` accepts."""
