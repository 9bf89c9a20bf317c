"""Paired comparisons of finished runs, and the decisions that follow from them."""
