"""Records, and the rows that are computed from them."""
