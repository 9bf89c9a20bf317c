"""Checks that warn when a run's metrics may mislead."""
