"""Benchmarks of spam, toxicity and prompt-injection filters."""
