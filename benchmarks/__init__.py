"""Measurements behind the figures in the docs. Run each from the checkout, with `python -m`."""
